// Sharpens an image by its difference from a blurred copy, and also gives that difference's size.
//
// Images are rows of uchar4: red, green, blue, and a byte that means nothing.
kernel void unsharp(global const uchar4 *image, global const uchar4 *blurred,
                    global uchar4 *sharpened, global OUT1_T *edges,
                    int width, float amount)
{
    const size_t at = get_global_id(1) * width + get_global_id(0);
    const float4 own = convert_float4(image[at]), detail = own - convert_float4(blurred[at]);
    sharpened[at] = convert_uchar4_sat_rte(own + amount * detail);
    edges[at] = (fabs(detail.x) + fabs(detail.y) + fabs(detail.z)) / (3 * 255);
}
