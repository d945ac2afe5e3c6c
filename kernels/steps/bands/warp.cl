// Warps in floats. src/steps/bands/warp.rs has the arithmetic.

// One band of pixel (x, y), which may lie beyond the source's edge.
static float fetch_band(global uchar *work, global uchar *pictures, Step step, uint band, int x, int y)
{
    global const long *map = AT(long, step.detail);
    if (map[0] >= PADDED_AFFINE && ((uint)x >= (uint)step.source_width || (uint)y >= (uint)step.source_height)) {
        if (map[7] < 0)
            return AT(float, step.count)[band];
        x = beyond(map[7], x, step.source_width);
        y = beyond(map[7], y, step.source_height);
    }
    x = clamp(x, step.source.left, step.source.left + step.source.width - 1);
    y = clamp(y, step.source.top, step.source.top + step.source.height - 1);
    return NUMBERS_AT(step.source, x, y, step.second)[band];
}

// The weight of one of the four pixels around a position. `a` is the parameter of Keys's cubic.
static float tap_weight(uint filter, float a, int fraction, int tap)
{
    const float near = fraction * (1.0f / 65536), far = 1 - near;
    if (filter == BILINEAR)
        return tap == 1 ? far : near;
    const float first = a * near * far * far, last = a * near * near * far, eased = near * near * (3 - 2 * near);
    return tap == 0 ? first : tap == 1 ? 1 - eased - last : tap == 2 ? eased - first : last;
}

// `detail` has the map, `first` is the filter, and `count` is the offset of the fill.
kernel void warp_bands(STEP_ARGUMENTS)
{
    EACH_NUMBER;
    global const long *map = AT(long, step.detail);
    const bool is_padded = map[0] >= PADDED_AFFINE;
    long2 position = map[0] < ELASTIC ? locate_plain(map, x, y, step.source_width, step.source_height)
                                      : locate_distorted(map, x, y, step.source_width, step.source_height);
    const bool is_inside = (ulong)(position.x >> 16) < (ulong)step.source_width && (ulong)(position.y >> 16) < (ulong)step.source_height;
    float number = 0;
    if (!is_inside && !is_padded) {
        number = AT(float, step.count)[band];
    } else if (step.first == NEAREST) {
        number = fetch_band(work, pictures, step, band, position.x >> 16, position.y >> 16);
    } else {
        position -= 32768;
        const int left = (position.x >> 16) - 1, top = (position.y >> 16) - 1, skipped = step.first == BILINEAR;
        const float a = is_padded ? -0.75f : -1.0f;
        for (int down = skipped; down < 4 - skipped; down++) {
            for (int across = skipped; across < 4 - skipped; across++) {
                const float weight = tap_weight(step.first, a, position.y & 0xffff, down) * tap_weight(step.first, a, position.x & 0xffff, across);
                if (weight != 0)
                    number += fetch_band(work, pictures, step, band, left + across, top + down) * weight;
            }
        }
    }
    NUMBERS(step.target)[index] = number;
}
