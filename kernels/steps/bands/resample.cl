// Separable resampling in floats, with the tables of the CPU path: rows first, then columns.

// `detail` has the filters of x and y. `first` says that the result is written with rows as columns.
kernel void resample_bands(STEP_ARGUMENTS)
{
    EACH_NUMBER;
    const uint column = step.first ? y - step.target.top : x - step.target.left;
    const uint row = step.first ? x - step.target.left : y - step.target.top;
    const Filter along_x = AT(Filter, step.detail)[0], along_y = AT(Filter, step.detail)[1];
    const uint2 columns = AT(uint2, along_x.taps)[column], rows = AT(uint2, along_y.taps)[row];
    global const float *across = AT(float, along_x.weights) + column * along_x.stride;
    global const float *down = AT(float, along_y.weights) + row * along_y.stride;
    float total = 0;
    for (uint i = 0; i < rows.y; i++) {
        global const float *line = NUMBERS(step.source) + ((rows.x + i) * step.source.stride + columns.x) * bands + band;
        float sum = 0;
        for (uint k = 0; k < columns.y; k++)
            sum += line[k * bands] * across[k];
        total += sum * down[i];
    }
    NUMBERS(step.target)[index] = total;
}
