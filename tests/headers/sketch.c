/* Includes the library after Arduino's macros, as C or as C++. The macros must remain defined. */

#include "arduino.h"

#ifdef __cplusplus
#include "tenslet.hpp"
#else
#include "tenslet.h"
#endif

#if !defined(abs) || !defined(max) || !defined(min) || !defined(round)
#error "the header removed an Arduino macro"
#endif

float work[TLET_ROBUST_TUCKER3_WORK(16, 8, 6, 3, 2, 2)];
