// Separable resampling with the tables and the rounding of the CPU path: rows first, then columns.
//
// Each item makes one output pixel and filters the few rows under it by itself. That repeats some
// work, but needs no buffer between the passes and no second launch.

// Mirrors `Filter` in src/gpu/steps.rs. Offsets are bytes from the start of the work buffer.
typedef struct {
    uint taps;
    uint weights;
    uint stride;
    uint shift;
} Filter;

// Mirrors `Step` in src/gpu/steps.rs.
typedef struct {
    Filter x, y;
    uint source;
    uint source_width;
    uint width;
    uint height;
    uint transpose;
    // In pixels, within the batch's pictures if `is_last` and within the work buffer if not.
    uint target;
    uint is_last;
    uint unused;
} Step;

static int3 levels(uint pixel)
{
    return (int3)(pixel & 255, (pixel >> 8) & 255, (pixel >> 16) & 255);
}

kernel void resample(global uchar *work, global uint *pictures, uint step_index)
{
    global const Entry *entry = (global const Entry *)work + get_global_id(1);
    if (step_index >= entry->step_count || (entry->unsynchronised | entry->damaged))
        return;
    const Step step = ((global const Step *)(work + entry->steps))[step_index];
    const uint index = get_global_id(0);
    if (index >= step.width * step.height)
        return;
    const uint y = index / step.width, x = index - y * step.width;

    const uint2 columns = ((global const uint2 *)(work + step.x.taps))[x];
    const uint2 rows = ((global const uint2 *)(work + step.y.taps))[y];
    global const short *across = (global const short *)(work + step.x.weights) + x * step.x.stride;
    global const short *down = (global const short *)(work + step.y.weights) + y * step.y.stride;
    global const uint *row = (global const uint *)(work + step.source) + rows.x * step.source_width + columns.x;

    int3 total = 1 << (step.y.shift - 1);
    // Most filters have a few taps, for which unrolled loops only add set-up.
#pragma unroll 1
    for (uint j = 0; j < rows.y; j++, row += step.source_width) {
        int3 sum = 1 << (step.x.shift - 1);
#pragma unroll 1
        for (uint i = 0; i < columns.y; i++)
            sum = mad24(levels(row[i]), (int3)(across[i]), sum);
        total = mad24(clamp(sum >> (int)step.x.shift, (int3)0, (int3)255), (int3)(down[j]), total);
    }
    total = clamp(total >> (int)step.y.shift, (int3)0, (int3)255);

    global uint *target = (step.is_last ? pictures : (global uint *)work) + step.target;
    target[step.transpose ? x * step.height + y : index] = total.x | total.y << 8 | total.z << 16;
}
