// Takes each pixel from a mapped position in the source.

// The levels of pixel (x, y). The outermost pixels go on beyond the edge.
static int3 fetch(global const uint *pixels, Window window, int x, int y)
{
    return split(pixels[clamp(y - window.top, 0, window.height - 1) * window.stride + clamp(x - window.left, 0, window.width - 1)]);
}

// The weights of the four pixels around a position, by Keys's cubic with a = -1, in parts of 4096.
static int4 cubic_weights(int fraction)
{
    const int near = (fraction + 8) >> 4, both = (near * (4096 - near) + 2048) >> 12;
    const int first = -((both * (4096 - near) + 2048) >> 12), last = -((both * near + 2048) >> 12);
    return (int4)(first, 4096 - near - first, near - last, last);
}

static int3 cubic_row(global const uint *pixels, Window window, int x, int y, int4 weights)
{
    return (fetch(pixels, window, x - 1, y) * weights.x + fetch(pixels, window, x, y) * weights.y +
            fetch(pixels, window, x + 1, y) * weights.z + fetch(pixels, window, x + 2, y) * weights.w) >> 5;
}

static int3 sample(global const uint *pixels, Window window, long2 position, uint filter)
{
    if (filter == NEAREST)
        return fetch(pixels, window, position.x >> 16, position.y >> 16);
    position -= 32768;
    const int x = position.x >> 16, y = position.y >> 16, fraction_x = position.x & 0xffff, fraction_y = position.y & 0xffff;
    if (filter == BILINEAR) {
        const int across = (fraction_x + 16) >> 5, down = (fraction_y + 16) >> 5;
        const int3 upper = fetch(pixels, window, x, y) * (2048 - across) + fetch(pixels, window, x + 1, y) * across;
        const int3 lower = fetch(pixels, window, x, y + 1) * (2048 - across) + fetch(pixels, window, x + 1, y + 1) * across;
        return (upper * (2048 - down) + lower * down) >> 22;
    }
    const int4 across = cubic_weights(fraction_x), down = cubic_weights(fraction_y);
    return (cubic_row(pixels, window, x, y - 1, across) * down.x + cubic_row(pixels, window, x, y, across) * down.y +
            cubic_row(pixels, window, x, y + 1, across) * down.z + cubic_row(pixels, window, x, y + 2, across) * down.w) >> 19;
}

// Pixel (x, y) of a source that is padded as `border` says, or with the fill if that is negative.
static int3 fetch_padded(global const uint *pixels, Step step, int border, int x, int y)
{
    if ((uint)x >= (uint)step.source_width || (uint)y >= (uint)step.source_height) {
        if (border < 0)
            return split(step.second);
        x = beyond(border, x, step.source_width);
        y = beyond(border, y, step.source_height);
    }
    return fetch(pixels, step.source, x, y);
}

static int times(int a, int b)
{
    return (a * b + 2048) >> 12;
}

// The weight of one of the four pixels around a position, by OpenCV's filters, in parts of 4096.
static int padded_weight(uint filter, int fraction, int tap)
{
    const int near = (fraction + 8) >> 4, both = times(near, 4096 - near);
    if (filter == BILINEAR)
        return tap == 1 ? 4096 - near : near;
    const int first = -times(times(both, 4096 - near), 3072), last = -times(times(both, near), 3072);
    const int eased = times(times(near, near), 3 * 4096 - 2 * near);
    return tap == 0 ? first : tap == 1 ? 4096 - eased - last : tap == 2 ? eased - first : last;
}

// Mirrors src/steps/warp/padded.rs.
static int3 sample_padded(global const uint *pixels, Step step, int border, long2 position)
{
    if (step.first == NEAREST)
        return fetch_padded(pixels, step, border, position.x >> 16, position.y >> 16);
    position -= 32768;
    const int x = (position.x >> 16) - 1, y = (position.y >> 16) - 1, skipped = step.first == BILINEAR;
    int3 total = 1 << 18;
    for (int down = skipped; down < 4 - skipped; down++) {
        int3 sum = 0;
        for (int across = skipped; across < 4 - skipped; across++)
            sum += fetch_padded(pixels, step, border, x + across, y + down) * padded_weight(step.first, position.x & 0xffff, across);
        total += (sum >> 5) * padded_weight(step.first, position.y & 0xffff, down);
    }
    return total >> 19;
}

// `detail` has the map, `first` is the filter, and `second` the fill.
kernel void warp(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    const long2 position = locate_plain(AT(long, step.detail), x, y, step.source_width, step.source_height);
    if (*AT(long, step.detail) == PADDED_AFFINE) {
        PIXELS(step.target)[index] = join(sample_padded(PIXELS(step.source), step, AT(long, step.detail)[7], position));
        return;
    }
    const bool is_inside = (ulong)(position.x >> 16) < (ulong)step.source_width && (ulong)(position.y >> 16) < (ulong)step.source_height;
    PIXELS(step.target)[index] = is_inside ? join(sample(PIXELS(step.source), step.source, position, step.first)) : step.second;
}
