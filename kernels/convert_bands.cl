// Writes pictures of any pixel type into a tensor. src/tensor/bands.rs has the arithmetic.

// These follow `Channels` and `DType::FOR_IMAGES` in src/base/format.rs.
enum { RGB, BGR, GRAY };
enum { U8, U16, F16, BF16, F32 };

// Mirrors `PackedPicture` in src/device/convert.rs.
typedef struct {
    uint offset, bands;
    float unit;
    uint width, height;
} Picture;

// Mirrors its namesake in src/base/format.rs.
typedef struct {
    float mean, std, multiplier, offset;
} ChannelRule;

// The bits of the element for `value`.
static uint element_of(float value, uint dtype)
{
    const uint bits = as_uint(value);
    ushort half_bits;
    switch (dtype) {
    case U8: return convert_uchar_sat_rte(value);
    case U16: return convert_ushort_sat_rte(value);
    case F16: vstore_half_rte(value, 0, (private half *)&half_bits); return half_bits;
    case BF16: return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    default: return bits;
    }
}

// The level that a channel takes from a pixel of 8-bit RGB.
static uint level_of(uint pixel, uint order, uint channel)
{
    if (order == GRAY)
        return (19595 * (pixel & 255) + 38470 * (pixel >> 8 & 255) + 7471 * (pixel >> 16 & 255) + 32768) >> 16;
    return pixel >> 8 * (order == BGR ? 2 - channel : channel) & 255;
}

// The number that a channel takes from a pixel with this many bands.
static float number_of(global const float *pixel, uint bands, uint order, uint channel)
{
    if (bands == 1)
        return pixel[0];
    return order == GRAY ? grey_of_floats(pixel[0], pixel[1], pixel[2]) : pixel[order == BGR ? 2 - channel : channel];
}

// One item takes one pixel of one frame of one row. `table` has the element for each channel and level of 8-bit RGB.
kernel void pack_bands(global const uchar *pictures, global const Picture *listed, global const uint *table,
                       global const ChannelRule *rules, global uchar *tensor, uint dtype, uint channels, uint width,
                       uint view, uint views, uint frames, uint area, uint order,
                       uint frame_stride, uint pixel_stride, uint channel_stride)
{
    const uint index = get_global_id(0), number = get_global_id(1);
    if (index >= area)
        return;
    const Picture picture = listed[number];
    const bool is_shown = index % width < picture.width && index / width < picture.height;
    global const uint *pixel = (global const uint *)(pictures + picture.offset) + index * max(picture.bands, 1u);
    const size_t clip = ((size_t)(number / frames) * views + view) * frames * area * channels;
    const size_t first = clip + (size_t)(number % frames) * frame_stride + (size_t)index * pixel_stride;
    for (uint channel = 0; channel < channels; channel++) {
        uint element = 0;
        if (is_shown && picture.bands == 0) {
            element = table[256 * channel + level_of(*pixel, order, channel)];
        } else if (is_shown) {
            const ChannelRule rule = rules[channel];
            const float scaled = divide(number_of((global const float *)pixel, picture.bands, order, channel), picture.unit);
            element = element_of(divide(scaled - rule.mean, rule.std) * rule.multiplier + rule.offset, dtype);
        }
        const size_t place = first + (size_t)channel * channel_stride;
        if (dtype == U8)
            tensor[place] = element;
        else if (dtype == F32)
            ((global uint *)tensor)[place] = element;
        else
            ((global ushort *)tensor)[place] = element;
    }
}
