// Draws masks where a picture's geometry has taken them, as src/exec/host/masks.rs does.
//
// src/exec/device/mask_records.rs writes each picture's records. Their places count words from the picture's first.

enum { TABLES, WARP, HIDDEN };

// One change of an `InverseMap` in src/plan/inverse.rs.
typedef struct {
    uint kind;
    // Where its table for x and then that for y are, or its map.
    uint place;
    // What the tables cover, the whole of a warp's input, or what is hidden.
    uint left, top, width, height;
} Change;

// The pixels from `start` up to `end` have this value. A mask's runs are sorted, and do not overlap.
typedef struct {
    uint start, end, value;
} Run;

typedef struct {
    uint runs, run_count;
} Mask;

// The masks of one source image, of which later ones cover earlier ones.
typedef struct {
    uint changes, change_count;
    // What a step in x and a step in y add to a pixel's index in them.
    uint x_stride, y_stride;
    uint masks, mask_count;
} Image;

// A picture begins with this.
typedef struct {
    // Where its classes are if the host has drawn them, and otherwise 0.
    uint drawn;
    uint images, image_count;
} Picture;

#define RECORDS(type, place) ((global const type *)(words + (place)))
#define NOWHERE ((uint2)UINT_MAX)

// The pixel of a change's input that `pixel` shows.
static uint2 undo(global const uint *words, Change change, uint2 pixel)
{
    if (change.kind == WARP) {
        global const long *map = RECORDS(long, change.place);
        const long2 position = locate(map, pixel.x, pixel.y, change.width, change.height) >> 16;
        if (map[0] == PADDED_AFFINE && map[7] >= 0)
            return (uint2)(beyond(map[7], position.x, change.width), beyond(map[7], position.y, change.height));
        return (ulong)position.x < change.width && (ulong)position.y < change.height ? convert_uint2(position) : NOWHERE;
    }
    const uint x = pixel.x - change.left, y = pixel.y - change.top;
    const bool is_inside = x < change.width && y < change.height;
    if (change.kind == HIDDEN)
        return is_inside ? NOWHERE : pixel;
    return is_inside ? (uint2)(words[change.place + x], words[change.place + change.width + y]) : NOWHERE;
}

// The pixel of a source image that `pixel` shows.
static uint2 trace(global const uint *words, Image image, uint2 pixel)
{
    for (uint i = 0; i < image.change_count && pixel.x != UINT_MAX; i++)
        pixel = undo(words, RECORDS(Change, image.changes)[i], pixel);
    return pixel;
}

// What an image's masks give one of its pixels, or 0.
static uint look_up(global const uint *words, Image image, uint2 pixel)
{
    const uint index = pixel.x * image.x_stride + pixel.y * image.y_stride;
    for (uint i = image.mask_count; i > 0; i--) {
        const Mask mask = RECORDS(Mask, image.masks)[i - 1];
        global const Run *runs = RECORDS(Run, mask.runs);
        if (mask.run_count == 0 || index < runs[0].start || index >= runs[mask.run_count - 1].end)
            continue;
        // The last run that begins at the pixel or before it.
        uint low = 0, high = mask.run_count;
        while (high - low > 1) {
            const uint middle = (low + high) / 2;
            if (runs[middle].start <= index)
                low = middle;
            else
                high = middle;
        }
        if (index < runs[low].end)
            return runs[low].value;
    }
    return 0;
}

// `work` begins with the place of each picture of the launch, in words. The first of them is the tensor's `first`.
#define EACH_MASK_PIXEL                                                 \
    const uint index = get_global_id(0);                                \
    if (index >= area)                                                  \
        return;                                                         \
    global const uint *words = work + work[get_global_id(1)];           \
    const Picture picture = *RECORDS(Picture, 0);                       \
    const uint2 pixel = (uint2)(index % width, index / width);          \
    const size_t number = (size_t)first + get_global_id(1)

// Gives each pixel the class from the last image that shows there, or else `fill`, in an element of `bytes`.
kernel void class_masks(global const uint *work, global uchar *tensor, uint first, uint area, uint width, uint bytes, uint fill)
{
    EACH_MASK_PIXEL;
    uint value = picture.drawn ? words[picture.drawn + index] : fill;
    for (uint i = picture.image_count; i > 0; i--) {
        const Image image = RECORDS(Image, picture.images)[i - 1];
        const uint2 source = trace(words, image, pixel);
        if (source.x != UINT_MAX) {
            value = look_up(words, image, source);
            break;
        }
    }
    const size_t place = number * area + index;
    if (bytes == 1)
        tensor[place] = value;
    else if (bytes == 4)
        ((global uint *)tensor)[place] = value;
    else
        ((global long *)tensor)[place] = (int)value;
}

// Writes a plane for each of a picture's images, each of which is one object, and zeros in the other `planes`.
kernel void instance_masks(global const uint *work, global uchar *tensor, uint first, uint area, uint width, uint planes)
{
    EACH_MASK_PIXEL;
    // The objects of one source image follow each other, and share its changes.
    uint traced = UINT_MAX;
    uint2 source = NOWHERE;
    for (uint plane = 0; plane < planes; plane++) {
        uint value = 0;
        if (plane < picture.image_count) {
            const Image image = RECORDS(Image, picture.images)[plane];
            if (image.changes != traced)
                source = trace(words, image, pixel);
            traced = image.changes;
            value = source.x == UINT_MAX ? 0 : look_up(words, image, source);
        }
        tensor[(number * planes + plane) * area + index] = value;
    }
}
