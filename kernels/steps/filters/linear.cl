// Any weighted sum of each pixel's neighbours. src/steps/filters/linear.rs has the arithmetic.

typedef struct {
    short x, y;
    float weight;
} Tap;

// `detail` has the taps. At `first` are the offset, the lowest and the highest number, and the bands other than alpha.
kernel void linear_filter(STEP_ARGUMENTS)
{
    EACH_WORD;
    global const float *settings = AT(float, step.first);
    float3 sums = settings[0];
    for (uint i = 0; i < step.count; i++) {
        const Tap tap = AT(Tap, step.detail)[i];
        const int column = reflect(x + tap.x, step.source_width), row = reflect(y + tap.y, step.source_height);
        if (bands)
            sums.x += NUMBERS_AT(step.source, column, row, bands)[band] * tap.weight;
        else
            sums += convert_float3(split(PIXEL(step.source, column, row))) * tap.weight;
    }
    if (!bands)
        PIXELS(step.target)[index] = join(convert_int3_sat_rte(sums));
    else if (band < settings[3])
        NUMBERS(step.target)[index] = clip(sums.x, settings[1], settings[2]);
    else
        NUMBERS(step.target)[index] = NUMBERS_AT(step.source, x, y, bands)[band];
}
