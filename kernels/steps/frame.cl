// Turns a region of a frame of plain pixels into the picture that the first steps read, as src/codec/raw.rs does.

// Mirrors its namesake in src/exec/device/frame.rs.
typedef struct {
    uint offset, stride, step, halved_x, halved_y;
} Channel;

// `detail` has three channels, the weights, and the padding bits of a sample. `first` says that samples have two bytes.
// `planes` is the work buffer, memory that was imported, or a video decoder's frames.
kernel void frame(STEP_ARGUMENTS, global const uchar *planes)
{
    EACH_PIXEL;
    global const Channel *channels = AT(Channel, step.detail);
    global const uint *weights = (global const uint *)(channels + 3);
    uint3 sum = (uint3)(weights[3], weights[7], weights[11]);
    for (int c = 0; c < 3; c++) {
        const Channel channel = channels[c];
        const uint offset = channel.offset + ((uint)y >> channel.halved_y) * channel.stride + ((uint)x >> channel.halved_x) * channel.step;
        const uint level = step.first ? (planes[offset] | planes[offset + 1] << 8) >> weights[12] : planes[offset];
        sum += level * (uint3)(weights[c], weights[4 + c], weights[8 + c]);
    }
    PIXELS(step.target)[index] = join(as_int3(sum) >> 20);
}
