/* The frame format and the output of radar.c, which its two sources of chirps share. */

#ifndef RADAR_H
#define RADAR_H

/* A chirp has one sweep of each transmitter in turn. Their receivers form one uniform virtual array. */
enum { CHIRP_COUNT = 128, RECEIVER_COUNT = 4, ANTENNA_COUNT = 2 * RECEIVER_COUNT, SAMPLE_COUNT = 128 };

#define PI 3.14159265f
#define MM_PER_S_OF_LIGHT 2.99792458e11f
/* The waveform only converts bins to millimetres. Replace it with that of your front end. */
#define CARRIER_HZ 77.42e9f
#define SLOPE_HZ_PER_S 60e12f
#define SAMPLE_RATE_HZ 2.5e6f
#define CHIRP_PERIOD_S 184e-6f
#define MM_PER_RANGE_BIN (MM_PER_S_OF_LIGHT * SAMPLE_RATE_HZ / (2 * SLOPE_HZ_PER_S * SAMPLE_COUNT))
#define MM_PER_S_PER_DOPPLER_BIN (MM_PER_S_OF_LIGHT / (2 * CARRIER_HZ * CHIRP_PERIOD_S * CHIRP_COUNT))

/* A cell of the range-Doppler map that the CFAR has detected. */
typedef struct { float power; int doppler_bin, range_bin; } peak;

/* The refined range and radial velocity are in fractional FFT bins. The power is relative. */
typedef struct { float range_bins, doppler_bins, angle_degrees, power; peak cell; } target;

#endif
