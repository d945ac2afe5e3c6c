// Distorts 8-bit RGB, with the filters that warp.cl has for a padded source.

// `detail` has the map, `first` is the filter, and `second` the fill.
kernel void distort(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    global const long *map = AT(long, step.detail);
    const long2 position = locate_distorted(map, x, y, step.source_width, step.source_height);
    PIXELS(step.target)[index] = join(sample_padded(PIXELS(step.source), step, map[7], position));
}
