/* The names that Arduino cores define as macros before a sketch includes any library. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define abs(x) ((x) < 0 ? -(x) : (x))
#define bit(index) (1ul << (index))
#define constrain(x, lower, upper) min(max(x, lower), upper)
#define degrees(angle) ((angle) * 180 / PI)
#define interrupts() ((void)0)
#define max(a, b) ((a) < (b) ? (b) : (a))
#define min(a, b) ((b) < (a) ? (b) : (a))
#define radians(angle) ((angle) * PI / 180)
#define round(x) ((long)((x) + ((x) < 0 ? -0.5 : 0.5)))
#define sq(x) ((x) * (x))
#define word(...) ((uint16_t)(__VA_ARGS__))
#define F(text) (text)

#define B0 0
#define B1 1
#define CHANGE 1
#define DEFAULT 1
#define DISPLAY 1
#define EULER 2.718281828459045
#define EXTERNAL 0
#define HIGH 1
#define INPUT 0
#define INTERNAL 3
#define LOW 0
#define OUTPUT 1
#define PI 3.141592653589793
#define SERIAL 0
