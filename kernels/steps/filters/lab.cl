// Converts between sRGB and CIE Lab. src/steps/filters/lab.rs has the arithmetic.

typedef struct {
    int matrix[9];
    ushort lights[256], roots[2048];
} ToLabTables;

typedef struct {
    int matrix[9];
    ushort luminances[512];
    uchar levels[4096];
} FromLabTables;

// The product of a matrix, row after row, and a vector of `type`.
#define TIMES(type, rows, by)                                     \
    (type)(rows[0] * by.x + rows[1] * by.y + rows[2] * by.z,      \
           rows[3] * by.x + rows[4] * by.y + rows[5] * by.z,      \
           rows[6] * by.x + rows[7] * by.y + rows[8] * by.z)

static int3 levels_to_lab(global const ToLabTables *tables, int3 levels)
{
    const int3 lights = (int3)(tables->lights[levels.x], tables->lights[levels.y], tables->lights[levels.z]);
    const int3 shares = (TIMES(int3, tables->matrix, lights) + 2048) >> 12;
    const int x = tables->roots[shares.x], y = tables->roots[shares.y], z = tables->roots[shares.z];
    return ((int3)(296 * y - 1336934, 500 * (x - y) + (128 << 15), 200 * (y - z) + (128 << 15)) + (1 << 14)) >> 15;
}

static int fixed_cube(int root)
{
    return root <= 3390 ? root * 108 / 841 - 290 : (root * root >> 14) * root >> 14;
}

static int3 levels_from_lab(global const FromLabTables *tables, int3 lab)
{
    const int root = tables->luminances[2 * lab.x + 1];
    const int3 shares = (int3)(fixed_cube(root + ((lab.y * 268435 + 128) >> 13) - 4194), (int)tables->luminances[2 * lab.x],
                               fixed_cube(root - ((lab.z * 41943 + 16) >> 9) + 10484));
    const int3 lights = clamp((TIMES(int3, tables->matrix, shares) + (1 << 13)) >> 14, (int3)0, (int3)4095);
    return (int3)(tables->levels[lights.x], tables->levels[lights.y], tables->levels[lights.z]);
}

static float to_light(float share)
{
    share = clip(share, 0, 1);
    return share <= 0.04045f ? share / 12.92f : pow((share + 0.055f) / 1.055f, 2.4f);
}

static float from_light(float light)
{
    light = clip(light, 0, 1);
    return light <= 0.0031308f ? light * 12.92f : 1.055f * pow(light, 1 / 2.4f) - 0.055f;
}

static float lab_root(float share)
{
    return share < 216.0f / 24389 ? share * (841.0f / 108) + 4.0f / 29 : cbrt(share);
}

static float lab_cube(float root)
{
    return root < 6.0f / 29 ? (root - 4.0f / 29) * (108.0f / 841) : root * root * root;
}

// `first` says that the source is Lab. For 8-bit RGB `detail` has the tables. Otherwise it has the matrix, and `count` is white.
kernel void convert_lab(STEP_ARGUMENTS)
{
    EACH_PIXEL;
    const uint bands = step.second;
    if (!bands) {
        const int3 levels = split(PIXEL(step.source, x, y));
        PIXELS(step.target)[index] = join(step.first ? levels_from_lab(AT(FromLabTables, step.detail), levels) : levels_to_lab(AT(ToLabTables, step.detail), levels));
        return;
    }
    global const float *from = NUMBERS_AT(step.source, x, y, bands), *matrix = AT(float, step.detail);
    global float *into = NUMBERS(step.target) + index * bands;
    const float white = as_float(step.count);
    if (step.first) {
        const float root = (from[0] / white + 0.16f) / 1.16f;
        const float3 shares = (float3)(lab_cube(root + from[1]), lab_cube(root), lab_cube(root - from[2]));
        const float3 lights = TIMES(float3, matrix, shares);
        into[0] = from_light(lights.x) * white;
        into[1] = from_light(lights.y) * white;
        into[2] = from_light(lights.z) * white;
    } else {
        const float3 lights = (float3)(to_light(from[0] / white), to_light(from[1] / white), to_light(from[2] / white));
        const float3 shares = TIMES(float3, matrix, lights);
        const float root = lab_root(shares.y);
        into[0] = (1.16f * root - 0.16f) * white;
        into[1] = lab_root(shares.x) - root;
        into[2] = root - lab_root(shares.z);
    }
    if (bands > 3)
        into[3] = from[3];
}
