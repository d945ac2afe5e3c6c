// Convolutions in floats. src/steps/bands/convolve.rs has the arithmetic.

// Mirrors its namesake in src/steps/bands/convolve.rs.
typedef struct {
    float factor, lowest, highest;
    uint colours;
} Sharpening;

// `detail` has the neighbours. `first` is the offset of a `Sharpening`, or 0.
kernel void convolve_bands(STEP_ARGUMENTS)
{
    EACH_NUMBER;
    float sum = 0;
    for (uint i = 0; i < step.count; i++) {
        const Neighbour neighbour = AT(Neighbour, step.detail)[i];
        const int column = reflect(x + neighbour.x, step.source_width), row = reflect(y + neighbour.y, step.source_height);
        sum += NUMBERS_AT(step.source, column, row, bands)[band] * (neighbour.weight * (1.0f / 65536));
    }
    if (step.first) {
        const Sharpening sharpening = *AT(Sharpening, step.first);
        const float original = NUMBERS_AT(step.source, x, y, bands)[band];
        const bool is_outermost = x == 0 || y == 0 || x == step.source_width - 1 || y == step.source_height - 1;
        const float sharpened = clip(sum + sharpening.factor * (original - sum), sharpening.lowest, sharpening.highest);
        sum = is_outermost || band >= sharpening.colours ? original : sharpened;
    }
    NUMBERS(step.target)[index] = sum;
}
