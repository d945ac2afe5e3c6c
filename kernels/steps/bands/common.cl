// What the kernels for the general pixel type share. A pixel is `step.second` floats, one for each band.

#define NUMBERS(window) ((global float *)PIXELS(window))
// The first number of pixel (x, y), in a picture with this many bands.
#define NUMBERS_AT(window, x, y, bands) (NUMBERS(window) + (((y) - (window).top) * (window).stride + (x) - (window).left) * (bands))

// Begins a kernel in which `parts` items make each pixel (x, y). This one is number `index`, and makes its `part`.
#define EACH_PART(parts)                                                \
    const uint index = get_global_id(0), pixel = index / (parts);       \
    if (pixel >= (uint)(step.target.width * step.target.height))        \
        return;                                                         \
    const uint part = index - pixel * (parts);                          \
    const int y = step.target.top + pixel / step.target.width, x = step.target.left + pixel % step.target.width

// Begins a kernel in which each item makes one `band` of pixel (x, y), which is number `index` of the target.
#define EACH_NUMBER                  \
    const Step step = OWN_STEP;      \
    const uint bands = step.second;  \
    EACH_PART(bands);                \
    const uint band = part

// `BINS` and `Line` mirror their namesakes in src/steps/bands/measure.rs.
#define BINS 65536

typedef struct {
    float origin, scale, base;
} Line;

static float apply_line(Line line, float number)
{
    return (number - line.origin) * line.scale + line.base;
}

static uint bin_of(Line line, float number)
{
    return min(convert_uint_sat(apply_line(line, number)), BINS - 1u);
}

// `number` within a range. NaN stays NaN.
static float clip(float number, float lowest, float highest)
{
    return number < lowest ? lowest : number > highest ? highest : number;
}
