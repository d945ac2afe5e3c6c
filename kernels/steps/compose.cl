// Lays pictures over one another. src/steps/compose.rs has the arithmetic.

// `detail` has the layers, and `first` is the fill.
kernel void compose(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    uint pixel = step.first;
    for (uint i = 0; i < step.count; i++) {
        const Layer layer = AT(Layer, step.detail)[i];
        if ((uint)(x - layer.window.left) >= (uint)layer.window.width || (uint)(y - layer.window.top) >= (uint)layer.window.height)
            continue;
        const uint over = PIXEL(layer.window, x, y);
        const int3 under = split(pixel);
        pixel = layer.weight == 65536 ? over : join(under + (((split(over) - under) * (int)layer.weight + 32768) >> 16));
    }
    PIXELS(step.target)[index] = pixel;
}
