// Separable resampling with the tables and the rounding of the CPU path: rows first, then columns.
//
// Each item makes BAND output pixels of one column, and filters the few rows under them by itself. That
// repeats some work, but needs no buffer between the passes and no second launch.

// Mirrors its namesake in src/steps/resample/mod.rs.
#define BAND 4

// Filters `count` pixels of a row. The weights are filled up with zeros to a multiple of four.
static int3 filter_row(global const uint *row, global const short4 *weights, uint count, uint shift)
{
    int3 sum = 1 << (shift - 1);
    // Most filters have a few taps, for which an unrolled loop only adds set-up.
#pragma unroll 1
    for (uint i = 0; i < count; i += 4) {
        const int4 weight = convert_int4(weights[i / 4]);
        sum = mad24(split(row[i]), (int3)weight.x, sum);
        sum = mad24(split(i + 1 < count ? row[i + 1] : 0), (int3)weight.y, sum);
        sum = mad24(split(i + 2 < count ? row[i + 2] : 0), (int3)weight.z, sum);
        sum = mad24(split(i + 3 < count ? row[i + 3] : 0), (int3)weight.w, sum);
    }
    return saturate(sum >> (int)shift);
}

// `detail` has the filters of x and y. `first` says that the result is written with rows as columns.
kernel void resample(STEP_ARGUMENTS)
{
    const Step step = OWN_STEP;
    const uint width = step.first ? step.target.height : step.target.width;
    const uint height = step.first ? step.target.width : step.target.height;
    const uint band = get_global_id(0) / width, x = get_global_id(0) - band * width, top = band * BAND;
    if (top >= height)
        return;

    const Filter along_x = AT(Filter, step.detail)[0], along_y = AT(Filter, step.detail)[1];
    const uint2 columns = AT(uint2, along_x.taps)[x];
    global const short4 *across = AT(short4, along_x.weights) + x * along_x.stride / 4;
    global const short *down = AT(short, along_y.weights) + top * along_y.stride;
    global const uint *source = AT(uint, step.source.offset) + columns.x;
    global uint *target = PIXELS(step.target) + (step.first ? x * height + top : top * width + x);

    // Each output's first row and number of rows, and the span of them all.
    uint2 rows[BAND];
    int3 totals[BAND];
    uint first = UINT_MAX, end = 0;
#pragma unroll
    for (uint k = 0; k < BAND; k++) {
        rows[k] = top + k < height ? AT(uint2, along_y.taps)[top + k] : (uint2)0;
        totals[k] = 1 << (along_y.shift - 1);
        first = rows[k].y ? min(first, rows[k].x) : first;
        end = max(end, rows[k].x + rows[k].y);
    }
#pragma unroll 1
    for (uint y = first; y < end; y++) {
        const int3 levels = filter_row(source + y * step.source.stride, across, columns.y, along_x.shift);
#pragma unroll
        for (uint k = 0; k < BAND; k++) {
            if (y - rows[k].x < rows[k].y)
                totals[k] = mad24(levels, (int3)down[k * along_y.stride + y - rows[k].x], totals[k]);
        }
    }
#pragma unroll
    for (uint k = 0; k < BAND; k++) {
        if (top + k < height)
            target[step.first ? k : k * width] = join(totals[k] >> (int)along_y.shift);
    }
}
