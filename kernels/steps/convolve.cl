// A weighted mean of each pixel's neighbours. src/steps/convolve.rs has the arithmetic.

// `detail` has the neighbours. `first` says that it sharpens, and `second` is then the factor.
kernel void convolve(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    int3 sum = 128 + step.count / 2;
    for (uint i = 0; i < step.count; i++) {
        const Neighbour neighbour = AT(Neighbour, step.detail)[i];
        const int column = reflect(x + neighbour.x, step.source_width), row = reflect(y + neighbour.y, step.source_height);
        sum += split(PIXEL(step.source, column, row)) * (int)neighbour.weight >> 8;
    }
    int3 levels = sum >> 8;
    if (step.first) {
        const int3 original = split(PIXEL(step.source, x, y));
        const bool is_outermost = x == 0 || y == 0 || x == step.source_width - 1 || y == step.source_height - 1;
        levels = is_outermost ? original : extrapolate(levels, original, as_float(step.second));
    }
    PIXELS(step.target)[index] = join(levels);
}
