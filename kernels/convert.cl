// Converts between pixels and the elements of a tensor. ELEMENT is the unsigned type of an element's size.

#define RGB 0
#define BGR 1
#define GRAY 2

// Mirrors its namesake in src/device/convert.rs.
#define PACK_PIXELS 4

// Writes pictures into a tensor. One item takes PACK_PIXELS pixels of one frame of one row.
// `table` has the element for each channel and level, and `sources`, unless it is null, the picture for each
// row and frame, or -1 for zeros. `unpadded`, unless it is null, has the width and height of each, beyond which
// zeros are written.
kernel void pack(global const uchar *pictures, uint offset, global const int *sources,
                 global const uint *table, global const uint2 *unpadded, uint width, global ELEMENT *tensor,
                 uint view, uint views, uint frames, uint area, uint channels,
                 uint frame_stride, uint pixel_stride, uint channel_stride)
{
    const uint picture = get_global_id(1);
    const int source = sources ? sources[picture] : (int)picture;
    const size_t clip = ((size_t)(picture / frames) * views + view) * frames * area * (channels == GRAY ? 1 : 3);
    global ELEMENT *frame = tensor + clip + (size_t)(picture % frames) * frame_stride;

    uint pixels[PACK_PIXELS];
#pragma unroll
    for (uint k = 0; k < PACK_PIXELS; k++) {
        const uint index = get_global_id(0) + k * get_global_size(0);
        pixels[k] = source < 0 || index >= area ? 0 : ((global const uint *)(pictures + offset))[source * area + index];
    }
#pragma unroll
    for (uint k = 0; k < PACK_PIXELS; k++) {
        const uint index = get_global_id(0) + k * get_global_size(0);
        if (index >= area)
            break;
        const bool is_padding = unpadded && (index % width >= unpadded[picture].x || index / width >= unpadded[picture].y);
        const uint keep = source < 0 || is_padding ? 0 : ~0u;
        const uint red = pixels[k] & 255, green = (pixels[k] >> 8) & 255, blue = (pixels[k] >> 16) & 255;
        global ELEMENT *element = frame + (size_t)index * pixel_stride;
        if (channels == GRAY) {
            *element = table[(19595 * red + 38470 * green + 7471 * blue + 32768) >> 16] & keep;
        } else {
            element[0] = table[channels == RGB ? red : blue] & keep;
            element[channel_stride] = table[256 + green] & keep;
            element[2 * (size_t)channel_stride] = table[512 + (channels == RGB ? blue : red)] & keep;
        }
    }
}

enum { FLOAT, BFLOAT, WHOLE };

// An element of one of those kinds as a float.
static float value(global const ELEMENT *element, uint kind)
{
    if (kind == WHOLE)
        return *element;
    if (sizeof(ELEMENT) == 4)
        return as_float((uint)*element);
    return kind == BFLOAT ? as_float((uint)*element << 16) : vload_half(0, (global const half *)element);
}

// The reverse of `pack`. In channel c, an element's level is (element - inverse[c].x) * inverse[c].y.
kernel void unpack(global const ELEMENT *tensor, global const float2 *inverse, global uint *pictures,
                   uint kind, uint frames, uint area, uint channels, uint frame_stride, uint pixel_stride,
                   uint channel_stride)
{
    const uint index = get_global_id(0);
    if (index >= area)
        return;
    const size_t picture = get_global_id(1), clip = picture / frames * frames * area * (channels == GRAY ? 1 : 3);
    global const ELEMENT *element = tensor + clip + picture % frames * frame_stride + (size_t)index * pixel_stride;
    uint pixel = 0;
    for (uint colour = 0; colour < 3; colour++) {
        const size_t c = channels == GRAY ? 0 : channels == RGB ? colour : 2 - colour;
        const float level = (value(element + c * channel_stride, kind) - inverse[c].x) * inverse[c].y;
        pixel |= (uint)convert_uchar_sat_rte(level) << 8 * colour;
    }
    pictures[picture * area + index] = pixel;
}

// Gathers a user's tensor as `pack` does pictures. One item takes one element of one frame, which has `len`
// elements and takes `stride` words among the pictures.
kernel void gather(global const uchar *pictures, uint offset, global const int *sources,
                   global ELEMENT *tensor, uint view, uint views, uint frames, uint len, uint stride, uint is_flag)
{
    const uint index = get_global_id(0), picture = get_global_id(1);
    if (index >= len)
        return;
    const int source = sources ? sources[picture] : (int)picture;
    const uint element = source < 0 ? 0 : ((global const ELEMENT *)(pictures + offset + 4 * source * stride))[index];
    const size_t place = ((size_t)(picture / frames) * views + view) * frames + picture % frames;
    tensor[place * len + index] = is_flag ? element != 0 : element;
}
