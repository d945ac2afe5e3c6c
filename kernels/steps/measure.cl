// Makes a table of levels from a picture's histogram. One work-group takes one picture.

enum { CONTRAST, AUTOCONTRAST, EQUALIZE, EQUALIZE_BY_SHARE };

// Rounds to the 53 bits of a double, with ties to even.
static ulong as_in_double(ulong number)
{
    const int lost = 11 - (int)clz(number);
    return lost <= 0 ? number : (number + ((ulong)1 << (lost - 1)) - 1 + (number >> lost & 1)) >> lost << lost;
}

// `stretch` of src/steps/measure.rs in whole numbers, since not every device has doubles.
static uint stretch(uint level, uint lowest, uint highest)
{
    const uint range = highest - lowest, bits = 21 + clz(255 / range);
    const ulong scale = (((ulong)255 << bits) + range / 2) / range;
    return as_in_double(as_in_double(max(level, lowest) * scale) - as_in_double(lowest * scale)) >> bits;
}

// Adds a pixel to the histograms: to one of its grey for a contrast, and otherwise to one for each channel.
static void count(local uint *counts, uint kind, int3 levels)
{
    if (kind == CONTRAST) {
        atomic_inc(counts + grey(levels));
    } else {
        atomic_inc(counts + levels.x);
        atomic_inc(counts + 256 + levels.y);
        atomic_inc(counts + 512 + levels.z);
    }
}

// The table's entry for `input_level`. Each work-item reads the whole histogram for its own level, which is faster
// than one work-item making the whole table.
static uint replace(local const uint *counts, uint area, uint kind, float factor, int input_level)
{
    int lowest = 255, highest = 0;
    uint below = 0;
    ulong total = 0;
    for (int level = 0; level < 256; level++) {
        lowest = counts[level] ? min(lowest, level) : lowest;
        highest = counts[level] ? level : highest;
        below += level < input_level ? counts[level] : 0;
        total += (ulong)counts[level] * level;
    }
    if (kind == CONTRAST)
        return extrapolate((int)((2 * total + area) / (2 * (ulong)area)), input_level, factor).x;
    if (kind == AUTOCONTRAST)
        return highest > lowest ? stretch(input_level, lowest, highest) : input_level;
    if (kind == EQUALIZE_BY_SHARE) {
        const ulong above_lowest = area - counts[lowest];
        const ulong reached = input_level < lowest ? 0 : below + counts[input_level] - counts[lowest];
        return above_lowest ? (510 * reached + above_lowest) / (2 * above_lowest) : input_level;
    }
    const uint per_level = (area - counts[highest]) / 255;
    return per_level ? (below + per_level / 2) / per_level : input_level;
}

// `first` is the kind, and `second` the factor of a contrast, for which the histogram is that of the grey.
kernel void measure(STEP_ARGUMENTS)
{
    local uint counts[3 * 256];
    const Step step = OWN_STEP;
    const uint item = get_local_id(0), items = get_local_size(0), area = step.source.width * step.source.height;
    for (uint i = item; i < 3 * 256; i += items)
        counts[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    // One group cannot hide the memory's latency, unless each item asks for many pixels at once.
    global const uint *pixels = PIXELS(step.source);
    for (uint i = item; i < area / 16; i += items) {
        global const uint4 *from = (global const uint4 *)pixels + 4 * i;
        const uint4 run[4] = { from[0], from[1], from[2], from[3] };
#pragma unroll
        for (uint quad = 0; quad < 4; quad++) {
            count(counts, step.first, split(run[quad].x));
            count(counts, step.first, split(run[quad].y));
            count(counts, step.first, split(run[quad].z));
            count(counts, step.first, split(run[quad].w));
        }
    }
    for (uint i = area / 16 * 16 + item; i < area; i += items)
        count(counts, step.first, split(pixels[i]));
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = item; i < 3 * 256; i += items) {
        local const uint *histogram = counts + (step.first == CONTRAST ? 0 : i / 256 * 256);
        const uint level = replace(histogram, area, step.first, as_float(step.second), i % 256);
        ((global uchar *)PIXELS(step.target))[i] = min(level, 255u);
    }
}
