// The losses of a JPEG with halved chroma. src/steps/filters/jpeg.rs has the arithmetic.

// One component of a pixel: 0 is its luma, 1 its blue chroma and 2 its red. The last column and line repeat.
static int component_at(global const uint *pixels, Step step, int component, int x, int y)
{
    x = min(x, step.source_width - 1) - step.source.left;
    y = min(y, step.source_height - 1) - step.source.top;
    const int3 stored = split(pixels[y * step.source.stride + x]), levels = step.first ? stored.zyx : stored;
    if (component == 0)
        return grey(levels);
    const int sum = component == 1 ? 32768 * levels.z - 11059 * levels.x - 21709 * levels.y : 32768 * levels.x - 27439 * levels.y - 5329 * levels.z;
    return (sum + (128 << 16) + 32767) >> 16;
}

// A sample of a component, whose coordinates for chroma are halved.
static int sample_at(global const uint *pixels, Step step, int component, int x, int y)
{
    if (component == 0)
        return component_at(pixels, step, 0, x, y);
    y = min(y, (step.source_height - 1) / 2);
    int sum = 1 + (x & 1);
    for (int corner = 0; corner < 4; corner++)
        sum += component_at(pixels, step, component, 2 * x + (corner & 1), 2 * y + (corner >> 1));
    return sum >> 2;
}

// Transforms each line of a block in place: its rows for a `stride` of 1, and its columns for 8.
static void transform_lines(int *block, int stride, global const int *weights, bool is_inverse, int shift)
{
    for (int line = 0; line < 8; line++) {
        int *values = block + line * (9 - stride);
        int sums[8];
        for (int to = 0; to < 8; to++) {
            sums[to] = 1 << (shift - 1);
            for (int from = 0; from < 8; from++)
                sums[to] += values[from * stride] * weights[is_inverse ? 8 * to + from : 8 * from + to];
        }
        for (int to = 0; to < 8; to++)
            values[to * stride] = sums[to] >> shift;
    }
}

// Each item takes one block, and writes its byte of each pixel. `detail` has the DCT's weights and the steps of luma and
// of chroma, and `first` says that red and blue are swapped.
kernel void jpeg_blocks(STEP_ARGUMENTS)
{
    const Step step = OWN_STEP;
    const Window target = step.target;
    const int unit = get_global_id(0) / 6, number = get_global_id(0) - 6 * unit;
    const int across = (target.left + target.width + 15) / 16 - target.left / 16;
    const int component = max(number - 3, 0), halved = component > 0;
    const int left = (target.left / 16 + unit % across) * 16 + (halved ? 0 : (number & 1) * 8);
    const int top = (target.top / 16 + unit / across) * 16 + (halved ? 0 : (number >> 1) * 8);
    if (top >= target.top + target.height)
        return;

    global const int *weights = AT(int, step.detail), *steps = weights + 64 + 64 * halved;
    int block[64];
    for (int i = 0; i < 64; i++)
        block[i] = sample_at(PIXELS(step.source), step, component, (left >> halved) + (i & 7), (top >> halved) + (i >> 3)) - 128;
    transform_lines(block, 1, weights, false, 11);
    transform_lines(block, 8, weights, false, 15);
    for (int i = 0; i < 64; i++) {
        const int size = ((int)abs(block[i]) + 4 * steps[i]) / (8 * steps[i]) * steps[i];
        block[i] = block[i] < 0 ? -size : size;
    }
    transform_lines(block, 8, weights, true, 11);
    transform_lines(block, 1, weights, true, 18);

    for (int y = max(top, target.top); y < min(top + (8 << halved), target.top + target.height); y++) {
        for (int x = max(left, target.left); x < min(left + (8 << halved), target.left + target.width); x++) {
            global uchar *bytes = (global uchar *)&PIXEL(target, x, y);
            bytes[component] = clamp(block[((y - top) >> halved) * 8 + ((x - left) >> halved)] + 128, 0, 255);
            if (component == 0)
                bytes[3] = 0;
        }
    }
}

// `first` says that red and blue are swapped.
kernel void jpeg_colours(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    const int reach = step.source_width > 4;
    const int other_x = clamp(x & 1 ? x + reach : x - reach, 0, step.source_width - 1);
    const int other_y = clamp(y & 1 ? y + reach : y - reach, 0, step.source_height - 1);
    const int3 own = split(PIXEL(step.source, x, y));
    const int3 sum = 9 * own + 3 * (split(PIXEL(step.source, x, other_y)) + split(PIXEL(step.source, other_x, y))) + split(PIXEL(step.source, other_x, other_y));
    const int3 chroma = ((sum + 8 - (x & 1)) >> 4) - 128;
    const int3 levels = own.x + (((int3)(91881 * chroma.z, -22554 * chroma.y - 46802 * chroma.z, 116130 * chroma.y) + 32768) >> 16);
    PIXELS(step.target)[index] = join(step.first ? levels.zyx : levels);
}
