// Separable resampling with the tables and the rounding of the CPU path: rows first, then columns.
//
// Each item makes one output pixel and filters the few rows under it by itself. That repeats some
// work, but needs no buffer between the passes and no second launch.

// One axis's table. Mirrors `DeviceFilter` in src/steps/resample/mod.rs.
typedef struct {
    uint taps;
    uint weights;
    uint stride;
    uint shift;
} Filter;

// `detail` has the filters of x and y. `first` says that the result is written with rows as columns.
kernel void resample(STEP_ARGUMENTS)
{
    const Step step = OWN_STEP;
    const uint index = get_global_id(0);
    if (index >= (uint)(step.target.width * step.target.height))
        return;
    const uint width = step.first ? step.target.height : step.target.width;
    const uint y = index / width, x = index - y * width;

    const Filter along_x = AT(Filter, step.detail)[0], along_y = AT(Filter, step.detail)[1];
    const uint2 columns = AT(uint2, along_x.taps)[x], rows = AT(uint2, along_y.taps)[y];
    global const short *across = AT(short, along_x.weights) + x * along_x.stride;
    global const short *down = AT(short, along_y.weights) + y * along_y.stride;
    global const uint *row = AT(uint, step.source.offset) + rows.x * step.source.stride + columns.x;

    int3 total = 1 << (along_y.shift - 1);
    // Most filters have a few taps, for which unrolled loops only add set-up.
#pragma unroll 1
    for (uint j = 0; j < rows.y; j++, row += step.source.stride) {
        int3 sum = 1 << (along_x.shift - 1);
#pragma unroll 1
        for (uint i = 0; i < columns.y; i++)
            sum = mad24(split(row[i]), (int3)(across[i]), sum);
        total = mad24(saturate(sum >> (int)along_x.shift), (int3)(down[j]), total);
    }
    PIXELS(step.target)[step.first ? x * step.target.width + y : index] = join(total >> (int)along_y.shift);
}
