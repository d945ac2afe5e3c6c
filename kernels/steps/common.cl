// What the kernels for a plan's steps share. Each has a twin in src/steps with the same arithmetic.
//
// One launch runs one kind of step for a whole slice. `list` is the offset of the steps' offsets, and the
// second axis of the launch picks one. Offsets count bytes from the start of the work buffer.

#define AT(type, offset) ((global const type *)(work + (offset)))
#define STEP_ARGUMENTS global uchar *work, global uchar *pictures, uint list

// The part of a picture that is stored. Mirrors `DeviceWindow` in src/steps/encode.rs.
typedef struct {
    // In bytes, within the batch's pictures or the work buffer.
    uint offset;
    uint in_pictures;
    int left, top;
    int width, height;
    // The distance between lines, in pixels.
    uint stride;
} Window;

// Mirrors `StepRecord` in src/exec/device/steps.rs.
typedef struct {
    Window target, source;
    // The size of the whole picture that `source` is a part of.
    int source_width, source_height;
    // `Arguments` of src/steps/encode.rs: the offset of a list of `count` elements, and two numbers.
    uint detail, count;
    uint first, second;
} Step;

// One axis's table. Mirrors `DeviceFilter` in src/steps/resample/mod.rs.
typedef struct {
    uint taps;
    uint weights;
    uint stride;
    uint shift;
} Filter;

// Mirrors `DeviceLayer` in src/steps/compose.rs.
typedef struct {
    // The part that shows, in the target's coordinates.
    Window window;
    uint weight;
} Layer;

// Mirrors `Neighbour` in src/steps/convolve.rs.
typedef struct {
    short x, y;
    uint weight;
} __attribute__((aligned(8))) Neighbour;

// The step that this work-item belongs to.
#define OWN_STEP (*AT(Step, AT(uint, list)[get_global_id(1)]))
#define PIXELS(window) ((global uint *)(((window).in_pictures ? pictures : work) + (window).offset))
#define PIXEL(window, x, y) PIXELS(window)[((y) - (window).top) * (window).stride + (x) - (window).left]

// Begins a kernel in which each item makes pixel (x, y), which is number `index` of the target.
#define EACH_PIXEL                                              \
    const Step step = OWN_STEP;                                 \
    const uint index = get_global_id(0);                        \
    if (index >= (uint)(step.target.width * step.target.height)) \
        return;                                                 \
    const int y = step.target.top + index / step.target.width, x = step.target.left + index % step.target.width

// A pixel's red, green and blue levels.
static int3 split(uint pixel)
{
    return (int3)(pixel & 255, (pixel >> 8) & 255, (pixel >> 16) & 255);
}

static int3 saturate(int3 levels)
{
    return clamp(levels, (int3)0, (int3)255);
}

// A pixel from three levels, which are clamped.
static uint join(int3 levels)
{
    levels = saturate(levels);
    return levels.x | levels.y << 8 | levels.z << 16;
}

static int grey(int3 levels)
{
    return (19595 * levels.x + 38470 * levels.y + 7471 * levels.z + 32768) >> 16;
}

// Pillow's `blend`. The product must be rounded before the sum. No compiler may fuse a sum into an explicit `fma`.
static int3 extrapolate(int3 from, int3 to, float factor)
{
    return saturate(convert_int3(convert_float3(from) + fma((float3)factor, convert_float3(to - from), (float3)0)));
}

// The pixel at `position` on an axis of `len` pixels that is mirrored about its outermost ones.
static int reflect(int position, int len)
{
    if ((uint)position < (uint)len)
        return position;
    const int phase = abs(position) % max(2 * len - 2, 1);
    return min(phase, 2 * len - 2 - phase);
}

// `stir` and `hash` mirror their namesakes in src/base/random.rs.
static uint stir(uint bits)
{
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    bits = (bits ^ bits >> 15) * 0x846ca68bu;
    return bits ^ bits >> 16;
}

static uint hash(uint seed, uint x, uint y)
{
    return stir(stir(seed ^ y * 0x9e3779b9u) + x * 0x85ebca6bu);
}
