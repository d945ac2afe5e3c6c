// Lays general pictures over one another. src/steps/bands/compose.rs has the arithmetic.

// `detail` has the layers, and `first` is the offset of the fill.
kernel void compose_bands(STEP_ARGUMENTS)
{
    EACH_NUMBER;
    float number = AT(float, step.first)[band];
    for (uint i = 0; i < step.count; i++) {
        const Layer layer = AT(Layer, step.detail)[i];
        if ((uint)(x - layer.window.left) >= (uint)layer.window.width || (uint)(y - layer.window.top) >= (uint)layer.window.height)
            continue;
        const float over = NUMBERS_AT(layer.window, x, y, bands)[band], share = layer.weight * (1.0f / 65536);
        number = layer.weight == 65536 ? over : number * (1 - share) + over * share;
    }
    NUMBERS(step.target)[index] = number;
}
