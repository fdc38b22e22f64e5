/* The D-JIRAFE paper's problem of order 6, 24 MB of samples, processed one block at a time. It fails unless
 * it finds the three atoms, and all its RAM, including the peak stack, is within 48 KB. */

#include "signals.h"

enum { BLOCK_COUNT = 10000, MAX_RAM_BYTES = 48 * 1024 };
enum { PUSH_WORK_LEN = TLET_JIRAFE_PUSH3_WORK(30, 10, 1, TERM_COUNT), RESULT_WORK_LEN = TLET_JIRAFE_RESULT3_WORK(30, 10, 1, 0, TERM_COUNT, 0) };

static tlet_c32 state[TLET_JIRAFE_STREAM3_LEN(30, 10, 1, TERM_COUNT)];

/* No buffer is needed after its call, so pushes and the result share their memory. */
static union {
    struct { tlet_c32 block[BLOCK_LEN], work[PUSH_WORK_LEN]; } push;
    struct { tlet_c32 weights[TERM_COUNT], factors[40 * TERM_COUNT], work[RESULT_WORK_LEN]; } result;
} buffers;

extern char data_start[], bss_end[], stack_top[];

int main(void) {
    static const size_t dims[] = {30, 10};
    static const tlet_jirafe_stream_c32 stream = {2, dims, TERM_COUNT, TLET_BUF(state)};
    static const tlet_view_c32 block = {buffers.push.block, BLOCK_LEN, 2, dims, NULL};
    static const tlet_dictionary_c32 harmonics = {NULL, ATOM_COUNT};
    size_t support[TERM_COUNT];
    tlet_cp_c32 fit = {.weights = TLET_BUF(buffers.result.weights), .factors = TLET_BUF(buffers.result.factors), .support = TLET_BUF(support)};

    cost push_cost, result_cost;
    int32_t status = tlet_jirafe_start_c32(&stream, 0, NULL);
    MEASURE(push_cost, for (uint32_t index = 0; index < BLOCK_COUNT && status == 0; index++) {
        generate_block(buffers.push.block, index, 4);
        status = tlet_jirafe_push_c32(&stream, &block, (tlet_buf_c32)TLET_BUF(buffers.push.work), NULL);
    });
    if (status < 0) return puts(tlet_status_message(status)), 1;
    MEASURE(result_cost, status = tlet_jirafe_result_c32(&stream, &harmonics, 0, 0, &fit, NULL, (tlet_buf_c32)TLET_BUF(buffers.result.work), NULL));
    if (status < 0) return puts(tlet_status_message(status)), 1;

    char *stack;
    STACK_POINTER(stack);
    unsigned long ram_bytes = (unsigned long)(bss_end - data_start + (stack_top - stack)) + (push_cost.stack > result_cost.stack ? push_cost.stack : result_cost.stack);
    printf("atoms %u, %u and %u in %lu bytes of RAM; %lu instructions a block with its simulation, and %lu for the result\n",
           (unsigned)support[0], (unsigned)support[1], (unsigned)support[2], ram_bytes, push_cost.instructions / BLOCK_COUNT, result_cost.instructions);
    return ram_bytes > MAX_RAM_BYTES || support[0] + support[1] + support[2] != 575 || support[0] * support[1] * support[2] != 50 * 125 * 400;
}
