// Lays pictures over one another. src/plan/compose.rs has the arithmetic.

typedef struct {
    // The part that shows, in the target's coordinates.
    Frame frame;
    uint weight;
} Layer;

// `detail` has the layers, and `first` is the fill.
kernel void compose(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    uint pixel = step.first;
    for (uint at = 0; at < step.count; at++) {
        const Layer layer = AT(Layer, step.detail)[at];
        if ((uint)(x - layer.frame.left) >= (uint)layer.frame.width || (uint)(y - layer.frame.top) >= (uint)layer.frame.height)
            continue;
        const uint over = PIXEL(layer.frame, x, y);
        const int3 under = split(pixel);
        pixel = layer.weight == 65536 ? over : join(under + (((split(over) - under) * (int)layer.weight + 32768) >> 16));
    }
    PIXELS(step.target)[index] = pixel;
}
