// The median of a square around each pixel, as in src/steps/filters/median.rs. It is found bit by bit: a bit is set if
// no more than half of the square lies below the result with it.

static uint median_of_levels(global const uint *pixels, Step step, int x, int y)
{
    const int radius = step.first, rank = 2 * radius * (radius + 1);
    int3 median = 0;
    for (int bit = 128; bit; bit >>= 1) {
        // A comparison of vectors gives -1 where it holds.
        int3 below = 0;
        for (int row = y - radius; row <= y + radius; row++) {
            global const uint *line = pixels + (clamp(row, 0, step.source_height - 1) - step.source.top) * step.source.stride;
            for (int column = x - radius; column <= x + radius; column++)
                below -= split(line[clamp(column, 0, step.source_width - 1) - step.source.left]) < (median | bit);
        }
        median |= (below <= rank) & bit;
    }
    return join(median);
}

// `numbers` begins at the band's number of the first stored pixel.
static float median_of_numbers(global const float *numbers, Step step, int x, int y)
{
    const int radius = step.first, rank = 2 * radius * (radius + 1);
    uint median = 0;
    bool has_nan = false;
    for (uint bit = 0x80000000u; bit; bit >>= 1) {
        int below = 0;
        for (int row = y - radius; row <= y + radius; row++) {
            const uint line = (clamp(row, 0, step.source_height - 1) - step.source.top) * step.source.stride;
            for (int column = x - radius; column <= x + radius; column++) {
                const float number = numbers[(line + clamp(column, 0, step.source_width - 1) - step.source.left) * step.second];
                // Such keys have the order of their floats.
                const uint key = as_int(number) < 0 ? ~as_uint(number) : as_uint(number) | 0x80000000u;
                below += key < (median | bit);
                has_nan = has_nan || isnan(number);
            }
        }
        median |= below <= rank ? bit : 0;
    }
    return has_nan ? NAN : as_float(median >> 31 ? median & 0x7fffffffu : ~median);
}

// `first` is the radius.
kernel void median_filter(STEP_ARGUMENTS)
{
    EACH_WORD;
    if (bands)
        NUMBERS(step.target)[index] = median_of_numbers(NUMBERS(step.source) + band, step, x, y);
    else
        PIXELS(step.target)[index] = median_of_levels(PIXELS(step.source), step, x, y);
}
