/* Range, velocity and angle from the int16 I/Q chirps of an FMCW radar with 2 transmitters and 4 receivers.
 *
 * A frame has 512 KB of samples, so each chirp is processed as it arrives and the frame is never stored:
 *   1. A range FFT. Its mean over the frame is the clutter map: the echoes of everything static.
 *   2. The first chirps select the range gates in which something moves. Only those are kept from then on.
 *   3. After the frame, the clutter is subtracted, and a Doppler FFT and CFAR find the peaks.
 *   4. Around a peak, each target is an outer product of a Doppler profile, a steering vector and a range profile.
 *      D-JIRAFE separates up to two targets there, and gives their angles and their profiles.
 *
 * It runs on a simulated scene, or on a recording if RECORDING_PATH is defined. It fails unless it finds the expected
 * targets within the limits on instructions and RAM. */

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "board/board.h"
#include "radar.h"
#include "tenslet.h"

#ifdef RECORDING_PATH
#include "radar_recording.h"
#else
#include "radar_scene.h"
#endif

enum {
    /* The number of gates, and so of the chirps whose whole range profiles fit in the gates' memory. */
    GATE_COUNT = 24,
    /* These two and MAX_SWEEPS bound the time of a frame. The strongest peaks are kept. */
    MAX_PEAKS = 12,
    MAX_TERMS = 2,
    MAX_SWEEPS = 10,
    /* The reference cells of the CFAR on each side. */
    REFERENCE_CELLS = 16,
    /* A range bin is stored divided by this, so that a full-scale tone of a 12-bit ADC fits in 16 bits. */
    GATE_DIVISOR = 4,
    /* The main lobe of a Hann window, in bins. */
    PATCH_SIZE = 3,
    MAX_INSTRUCTIONS = 48000000,
    MAX_RAM_BYTES = 150000
};

/* A peak exceeds the median of its reference cells by this power ratio, 12 dB. */
#define CFAR_THRESHOLD 16.0f
/* Errors in an array's calibration look like a second target, so one that is 10 dB below the first is dropped. */
#define MIN_RELATIVE_POWER 0.1f

typedef struct { int16_t i, q; } iq_sample;

static float range_window[SAMPLE_COUNT], doppler_window[CHIRP_COUNT];
static tlet_c32 clutter_map[SAMPLE_COUNT][ANTENNA_COUNT];

/* The range bin of each gate, in increasing order, and the gate of each range bin or -1. */
static int16_t gate_bins[GATE_COUNT], bin_gates[SAMPLE_COUNT];
/* Indexed [chirp * SAMPLE_COUNT + range bin] until the gates are selected, and [chirp * GATE_COUNT + gate] after it. */
static iq_sample history[CHIRP_COUNT * GATE_COUNT][ANTENNA_COUNT];

static peak peaks[MAX_PEAKS];
static target targets[MAX_PEAKS * MAX_TERMS];
static int peak_count, target_count;

enum { FIT_WORK_LEN = TLET_D_JIRAFE4_WORK(PATCH_SIZE, ANTENNA_COUNT, PATCH_SIZE, 1, 0, MAX_TERMS, 1) };
enum { MAX_FFT_LEN = SAMPLE_COUNT > CHIRP_COUNT ? SAMPLE_COUNT : CHIRP_COUNT };

/* A fit needs none of the search's buffers, so they share their memory. */
static union {
    struct {
        tlet_c32 fft_input[MAX_FFT_LEN][ANTENNA_COUNT], spectrum[MAX_FFT_LEN][ANTENNA_COUNT];
        float power_map[GATE_COUNT][CHIRP_COUNT];
    } search;
    tlet_c32 fit_work[FIT_WORK_LEN];
} buffers;
static tlet_c32 (*const fft_input)[ANTENNA_COUNT] = buffers.search.fft_input, (*const spectrum)[ANTENNA_COUNT] = buffers.search.spectrum;
static float (*const power_map)[CHIRP_COUNT] = buffers.search.power_map;

static float compute_power(tlet_c32 z) { return z.re * z.re + z.im * z.im; }

/* Both transforms are circular. */
static int wrap_index(int index, int len) { return (index + len) % len; }

static int16_t round_to_int16(float value) {
    int32_t count = (int32_t)(value + (value < 0 ? -0.5f : 0.5f));
    return (int16_t)(count > INT16_MAX ? INT16_MAX : count < INT16_MIN ? INT16_MIN : count);
}

static void fill_hann_window(float *window, int len) {
    for (int n = 0; n < len; n++) window[n] = 0.5f - 0.5f * cosf(2 * PI * (float)n / (float)len);
}

/* Transforms the first `len` rows of `fft_input` to `spectrum`, for all antennas at once. */
static int32_t compute_spectrum(size_t len) {
    const size_t dims[] = {len, ANTENNA_COUNT};
    const tlet_view_c32 input = {fft_input[0], len * ANTENNA_COUNT, 2, dims, NULL};
    return tlet_fft_c32(&input, (tlet_buf_c32){spectrum[0], len * ANTENNA_COUNT}, NULL);
}

/* The variance of a range bin over the first chirps: the output of a moving-target indicator. */
static float compute_moving_power(int bin) {
    float power = 0;
    for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++) {
        const iq_sample first = history[bin][antenna];
        tlet_c32 sum = {0, 0};
        for (int chirp = 1; chirp < GATE_COUNT; chirp++) {
            const iq_sample sample = history[chirp * SAMPLE_COUNT + bin][antenna];
            const tlet_c32 change = {(float)(sample.i - first.i), (float)(sample.q - first.q)};
            sum.re += change.re, sum.im += change.im, power += compute_power(change);
        }
        power -= compute_power(sum) / GATE_COUNT;
    }
    return power;
}

/* Selects the bins with the most moving power, each with both its neighbours, and discards the others from `history`. */
static void select_gates(void) {
    float power[SAMPLE_COUNT];
    bool is_selected[SAMPLE_COUNT] = {false};
    for (int bin = 0; bin < SAMPLE_COUNT; bin++) power[bin] = compute_moving_power(bin);
    for (int selected_count = 0; selected_count < GATE_COUNT;) {
        int center = 0;
        for (int bin = 0; bin < SAMPLE_COUNT; bin++) center = power[bin] > power[center] ? bin : center;
        power[center] = -INFINITY;
        for (int offset = -1; offset <= 1 && selected_count < GATE_COUNT; offset++) {
            const int bin = wrap_index(center + offset, SAMPLE_COUNT);
            selected_count += !is_selected[bin], is_selected[bin] = true;
        }
    }
    for (int16_t bin = 0, gate = 0; bin < SAMPLE_COUNT; bin++) {
        bin_gates[bin] = is_selected[bin] ? gate : -1;
        if (is_selected[bin]) gate_bins[gate++] = bin;
    }
    for (int index = 0; index < GATE_COUNT * GATE_COUNT; index++)
        memmove(history[index], history[index / GATE_COUNT * SAMPLE_COUNT + gate_bins[index % GATE_COUNT]], sizeof *history);
}

/* Steps 1 and 2. */
static int32_t process_chirp(int chirp, int16_t samples[ANTENNA_COUNT][SAMPLE_COUNT][2]) {
    for (int n = 0; n < SAMPLE_COUNT; n++) {
        const float weight = range_window[n] / GATE_DIVISOR;
        for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++)
            fft_input[n][antenna] = (tlet_c32){weight * samples[antenna][n][0], weight * samples[antenna][n][1]};
    }
    const int32_t status = compute_spectrum(SAMPLE_COUNT);
    if (status < 0) return status;

    /* The mean has the Doppler window's weights, so that no moving target leaks into it. */
    const float weight = doppler_window[chirp] / (CHIRP_COUNT / 2);
    if (chirp == 0) memset(clutter_map, 0, sizeof clutter_map);
    for (int bin = 0; bin < SAMPLE_COUNT; bin++) {
        for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++) {
            clutter_map[bin][antenna].re += weight * spectrum[bin][antenna].re;
            clutter_map[bin][antenna].im += weight * spectrum[bin][antenna].im;
        }
    }

    const bool is_gated = chirp >= GATE_COUNT;
    const int stored_count = is_gated ? GATE_COUNT : SAMPLE_COUNT;
    for (int index = 0; index < stored_count; index++) {
        const tlet_c32 *values = spectrum[is_gated ? gate_bins[index] : index];
        for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++)
            history[chirp * stored_count + index][antenna] = (iq_sample){round_to_int16(values[antenna].re), round_to_int16(values[antenna].im)};
    }
    if (chirp == GATE_COUNT - 1) select_gates();
    return TLET_OK;
}

/* Writes the Doppler spectrum of a gate without its clutter to `spectrum`, on the scale of the clutter map. */
static int32_t compute_doppler_spectrum(int gate) {
    const tlet_c32 *clutter = clutter_map[gate_bins[gate]];
    for (int chirp = 0; chirp < CHIRP_COUNT; chirp++) {
        const iq_sample *samples = history[chirp * GATE_COUNT + gate];
        const float weight = doppler_window[chirp] / (CHIRP_COUNT / 2);
        for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++)
            fft_input[chirp][antenna] = (tlet_c32){weight * (samples[antenna].i - clutter[antenna].re), weight * (samples[antenna].q - clutter[antenna].im)};
    }
    return compute_spectrum(CHIRP_COUNT);
}

static float sum_antenna_power(const tlet_c32 *values) {
    float power = 0;
    for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++) power += compute_power(values[antenna]);
    return power;
}

/* Whether a cell is a local maximum that passes an ordered-statistic CFAR, which a nearby target cannot mask. */
static bool is_detection(const float *power, int len, int cell) {
    if (power[cell] <= power[wrap_index(cell - 1, len)] || power[cell] < power[wrap_index(cell + 1, len)]) return false;
    int weak_count = 0;
    for (int offset = -REFERENCE_CELLS; offset <= REFERENCE_CELLS; offset++)
        weak_count += CFAR_THRESHOLD * power[wrap_index(cell + offset, len)] < power[cell];
    return weak_count > REFERENCE_CELLS;
}

/* Keeps `peaks` in decreasing order of power. */
static void insert_peak(peak candidate) {
    int index = peak_count < MAX_PEAKS ? peak_count++ : MAX_PEAKS;
    for (; index > 0 && peaks[index - 1].power < candidate.power; index--)
        if (index < MAX_PEAKS) peaks[index] = peaks[index - 1];
    if (index < MAX_PEAKS) peaks[index] = candidate;
}

/* Step 3. The static reflectors are the peaks of the clutter map, and have the Doppler bin 0. */
static int32_t find_peaks(void) {
    float clutter_power[SAMPLE_COUNT];
    peak_count = 0;
    for (int bin = 0; bin < SAMPLE_COUNT; bin++) clutter_power[bin] = sum_antenna_power(clutter_map[bin]);
    for (int bin = 0; bin < SAMPLE_COUNT; bin++)
        if (is_detection(clutter_power, SAMPLE_COUNT, bin)) insert_peak((peak){clutter_power[bin], 0, bin});

    for (int gate = 0; gate < GATE_COUNT; gate++) {
        const int32_t status = compute_doppler_spectrum(gate);
        if (status < 0) return status;
        for (int bin = 0; bin < CHIRP_COUNT; bin++) power_map[gate][bin] = sum_antenna_power(spectrum[bin]);
    }
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        const int lower = bin_gates[wrap_index(gate_bins[gate] - 1, SAMPLE_COUNT)], upper = bin_gates[wrap_index(gate_bins[gate] + 1, SAMPLE_COUNT)];
        for (int bin = 1; bin < CHIRP_COUNT && lower >= 0 && upper >= 0; bin++) {
            const float power = power_map[gate][bin];
            bool is_peak = is_detection(power_map[gate], CHIRP_COUNT, bin);
            for (int offset = -1; offset <= 1 && is_peak; offset++) {
                const int neighbour = wrap_index(bin + offset, CHIRP_COUNT);
                is_peak = power > power_map[lower][neighbour] && power >= power_map[upper][neighbour];
            }
            if (is_peak) insert_peak((peak){power, bin < CHIRP_COUNT / 2 ? bin : bin - CHIRP_COUNT, gate_bins[gate]});
        }
    }
    return TLET_OK;
}

/* The offset of a tone from the middle of three Hann-windowed bins, which are MAX_TERMS apart. It is exact without noise. */
static float interpolate_offset(const tlet_c32 *profile) {
    const float lower = sqrtf(compute_power(profile[0])), middle = sqrtf(compute_power(profile[MAX_TERMS]));
    const float upper = sqrtf(compute_power(profile[2 * MAX_TERMS]));
    return 2 * (upper - lower) / (lower + 2 * middle + upper);
}

/* Gathers the cells around a peak. A static one has only the middle Doppler bin. */
static int32_t gather_patch(const peak *center, tlet_c32 patch[PATCH_SIZE][ANTENNA_COUNT][PATCH_SIZE]) {
    /* The second transmitter is half a chirp period late, in which the target's phase advances. */
    const float phase = -PI * (float)center->doppler_bin / CHIRP_COUNT;
    const tlet_c32 corrections[] = {{1, 0}, {cosf(phase), sinf(phase)}};
    const bool is_static = center->doppler_bin == 0;
    memset(patch, 0, PATCH_SIZE * sizeof *patch);
    for (int column = 0; column < PATCH_SIZE; column++) {
        const int bin = wrap_index(center->range_bin + column - 1, SAMPLE_COUNT);
        const int32_t status = is_static ? TLET_OK : compute_doppler_spectrum(bin_gates[bin]);
        if (status < 0) return status;
        for (int row = is_static; row < PATCH_SIZE - is_static; row++) {
            const tlet_c32 *values = is_static ? clutter_map[bin] : spectrum[wrap_index(center->doppler_bin + row - 1, CHIRP_COUNT)];
            for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++) {
                const tlet_c32 z = values[antenna], c = corrections[antenna / RECEIVER_COUNT];
                patch[row][antenna][column] = (tlet_c32){z.re * c.re - z.im * c.im, z.re * c.im + z.im * c.re};
            }
        }
    }
    return TLET_OK;
}

/* Step 4. It appends the targets of a peak to `targets`. */
static int32_t refine_peak(const peak *center) {
    static const size_t dims[] = {PATCH_SIZE, ANTENNA_COUNT, PATCH_SIZE};
    /* The fit leaves this grid of steering vectors, so its size does not limit the accuracy. */
    static const tlet_dictionary_c32 steering_vectors = {NULL, 2 * ANTENNA_COUNT};
    static tlet_c32 patch[PATCH_SIZE][ANTENNA_COUNT][PATCH_SIZE], weights[MAX_TERMS], factors[(2 * PATCH_SIZE + ANTENNA_COUNT) * MAX_TERMS];
    static const tlet_view_c32 x = {patch[0][0], sizeof patch / sizeof(tlet_c32), 3, dims, NULL};
    size_t support[MAX_TERMS];
    float frequencies[MAX_TERMS];
    const tlet_cp_c32 fit = {TLET_BUF(weights), TLET_BUF(factors), TLET_BUF(support), TLET_BUF(frequencies)};
    tlet_options_f32 options;
    tlet_default_options_f32(&options, sizeof options);
    options.max_iter = MAX_SWEEPS;

    int32_t status = gather_patch(center, patch);
    if (status < 0) return status;
    status = tlet_d_jirafe_c32(&x, &steering_vectors, MAX_TERMS, 1, TLET_CHOOSE_RANK | TLET_OFF_GRID, &fit, &options, (tlet_buf_c32)TLET_BUF(buffers.fit_work), NULL);
    if (status < 0) return status;

    for (int term = 0; term < MAX_TERMS && compute_power(weights[term]) > MIN_RELATIVE_POWER * compute_power(weights[0]); term++) {
        const float doppler_offset = interpolate_offset(factors + term);
        const float range_offset = interpolate_offset(factors + (PATCH_SIZE + ANTENNA_COUNT) * MAX_TERMS + term);
        /* A term that is a bin or more away is the skirt of another peak. */
        if (fabsf(doppler_offset) >= 1 || fabsf(range_offset) >= 1) continue;
        /* The antennas are half a wavelength apart. */
        const float sine = 2 * (frequencies[term] - floorf(frequencies[term] + 0.5f));
        targets[target_count++] = (target){(float)center->range_bin + range_offset, (float)center->doppler_bin + doppler_offset,
                                           asinf(sine) * 180 / PI, compute_power(weights[term]), *center};
    }
    return TLET_OK;
}

static int32_t find_targets(void) {
    int32_t status = find_peaks();
    target_count = 0;
    for (int index = 0; index < peak_count && status >= 0; index++) status = refine_peak(&peaks[index]);
    return status;
}

extern char data_start[], bss_end[], stack_top[];

int main(void) {
    static int16_t samples[ANTENNA_COUNT][SAMPLE_COUNT][2];
    cost measured, chirp_cost = {0, 0};
    int32_t status = TLET_OK;
    fill_hann_window(range_window, SAMPLE_COUNT);
    fill_hann_window(doppler_window, CHIRP_COUNT);
    for (int chirp = 0; chirp < CHIRP_COUNT && status >= 0; chirp++) {
        if (!read_chirp(chirp, samples)) return printf("cannot read chirp %d\n", chirp), 1;
        MEASURE(measured, status = process_chirp(chirp, samples));
        chirp_cost.instructions += measured.instructions;
        if (measured.stack > chirp_cost.stack) chirp_cost.stack = measured.stack;
    }
    if (status >= 0) MEASURE(measured, status = find_targets());
    if (status < 0) return puts(tlet_status_message(status)), 1;

    puts("range (mm)  bin  velocity (mm/s)  bin  angle (0.1 deg)  power (dB)");
    for (const target *t = targets; t < targets + target_count; t++)
        printf("%10ld %4ld %16ld %4ld %16ld %11ld\n", lroundf(t->range_bins * MM_PER_RANGE_BIN), (long)t->cell.range_bin,
               lroundf(t->doppler_bins * MM_PER_S_PER_DOPPLER_BIN), (long)t->cell.doppler_bin, lroundf(10 * t->angle_degrees), lroundf(10 * log10f(t->power)));

    char *stack;
    STACK_POINTER(stack);
    const unsigned long instructions = chirp_cost.instructions + measured.instructions;
    const unsigned long ram_bytes = (unsigned long)(bss_end - data_start + (stack_top - stack)) + (measured.stack > chirp_cost.stack ? measured.stack : chirp_cost.stack);
    printf("%lu instructions, of which %lu follow the last chirp; %lu bytes of RAM\n", instructions, measured.instructions, ram_bytes);
    return !check_targets(targets, target_count) || instructions > MAX_INSTRUCTIONS || ram_bytes > MAX_RAM_BYTES;
}
