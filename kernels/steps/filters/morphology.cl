// The lowest or the highest of each pixel's neighbours, as in src/steps/filters/morphology.rs.

typedef struct {
    int y, left, right;
} ElementRow;

// Chooses between two words of a picture with this many `bands`.
static uint pick(uint best, uint next, uint bands, bool dilates)
{
    if (!bands)
        return as_uint(dilates ? max(as_uchar4(best), as_uchar4(next)) : min(as_uchar4(best), as_uchar4(next)));
    const bool is_better = dilates ? as_float(next) > as_float(best) : as_float(next) < as_float(best);
    return is_better || isnan(as_float(next)) ? next : best;
}

// `detail` has the element's rows, and `first` says that it dilates.
kernel void morphology(STEP_ARGUMENTS)
{
    EACH_WORD;
    uint best = ((global const uint *)NUMBERS_AT(step.source, x, y, words))[band];
    for (uint i = 0; i < step.count; i++) {
        const ElementRow row = AT(ElementRow, step.detail)[i];
        if ((uint)(y + row.y) >= (uint)step.source_height)
            continue;
        for (int column = max(x + row.left, 0); column <= min(x + row.right, step.source_width - 1); column++)
            best = pick(best, ((global const uint *)NUMBERS_AT(step.source, column, y + row.y, words))[band], bands, step.first);
    }
    PIXELS(step.target)[index] = best;
}
