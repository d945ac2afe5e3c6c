// From blocks to pixels, in the arithmetic of src/codec/jpeg.

// One pass of libjpeg's accurate inverse DCT, in place. Unsigned, so that damaged data wraps.
#define IDCT(v0, v1, v2, v3, v4, v5, v6, v7, shift, narrow) { \
    const uint outer = ((uint)(v0 + v4) << 13) + (1 << (shift - 1)); \
    const uint inner = ((uint)(v0 - v4) << 13) + (1 << (shift - 1)); \
    const uint wide = 10703u * v2 + 4433u * v6, slim = 4433u * v2 - 10704u * v6; \
    const uint odd0 = 11363u * v1 + 9633u * v3 + 6437u * v5 + 2260u * v7; \
    const uint odd1 = 9633u * v1 - 2259u * v3 - 11362u * v5 - 6436u * v7; \
    const uint odd2 = 6437u * v1 - 11362u * v3 + 2261u * v5 + 9633u * v7; \
    const uint odd3 = 2260u * v1 - 6436u * v3 + 9633u * v5 - 11363u * v7; \
    v0 = narrow((int)(outer + wide + odd0) >> shift); \
    v7 = narrow((int)(outer + wide - odd0) >> shift); \
    v1 = narrow((int)(inner + slim + odd1) >> shift); \
    v6 = narrow((int)(inner + slim - odd1) >> shift); \
    v2 = narrow((int)(inner - slim + odd2) >> shift); \
    v5 = narrow((int)(inner - slim - odd2) >> shift); \
    v3 = narrow((int)(outer - wide + odd3) >> shift); \
    v4 = narrow((int)(outer - wide - odd3) >> shift); \
}
#define TO_SHORT(value) clamp(value, -32768, 32767)
#define TO_SAMPLE(value) clamp((value) + 128, 0, 255)

// The 32 bits at `position`. Neighbouring items read neighbouring bits, which the cache serves well.
static uint peek(global const uint *stream, uint position)
{
    return upsample(big_endian(stream[position / 32]), big_endian(stream[position / 32 + 1])) << (position & 31) >> 32;
}

// Dequantises a coefficient, and adds it to an item's block, in which it is zero. `slot` is its entry of `order`.
static void put_coefficient(local uint *coefficients, uint slot, int value)
{
    coefficients[(slot >> 17) * BLOCK_GROUP] |= (uint)(ushort)(value * slot) << (slot >> 12 & 16);
}

// Takes a block whose coefficients the host has read.
static void load_block(global const short8 *block, local const uint *order, local uint *coefficients)
{
    for (uint word = 0; word < 32; word++)
        coefficients[word * BLOCK_GROUP] = 0;
    for (uint part = 0; part < 8; part++) {
        short values[8];
        vstore8(block[part], 0, values);
#pragma unroll
        for (uint at = 0; at < 8; at++)
            put_coefficient(coefficients, order[8 * part + at], values[at]);
    }
}

// Reads the block in column `x` and line `y` of the region from the stream.
static void read_block(global uchar *work, global const Jpeg *jpeg, uint component_index, uint x, uint y,
                       local const ushort *table, local const uint *order, local uint *coefficients)
{
    global const Component *component = &jpeg->components[component_index];
    const uint across = component->across, down = component->down;
    // Sampling factors are 1 or 2.
    const uint mcu_x = x >> (across - 1), mcu_y = y >> (down - 1);
    const uint block = component->first_block + (y & (down - 1)) * across + (x & (across - 1));
    const uint2 block_start = AT(uint2, jpeg->index)[(mcu_y * jpeg->width + mcu_x) * jpeg->mcu_blocks + block];
    const uint interval = ((jpeg->top + mcu_y) * jpeg->mcus_across + jpeg->left + mcu_x) / jpeg->interval_mcus;
    global const uint *dc_before = AT(uint, jpeg->sums) + 4 * jpeg->piece_count + component_index;
    const uint dc = block_start.y + dc_before[4 * (block_start.x / PIECE_BITS)]
                    - dc_before[4 * first_piece(work, jpeg, interval)];
    coefficients[0] = (ushort)(dc * order[0]);
    for (uint word = 1; word < 32; word++)
        coefficients[word * BLOCK_GROUP] = 0;

    global const ushort *longer = AT(ushort, jpeg->tables) + jpeg->table_pairs * PAIR;
    global const uint *stream = AT(uint, jpeg->stream);
    uint position = block_start.x + (block_start.y >> 16);
    for (uint index = 0; index < 63;) {
        const uint window = peek(stream, position), symbol = look_up(table, longer, window);
        position += TOTAL(symbol);
        index += ADVANCE(symbol);
        if (index < 64)
            put_coefficient(coefficients, order[index], value_of(symbol, window));
    }
}

// Finds the coefficients of this item's block of component `component_index`, and writes its samples.
static void reconstruct_block(global uchar *work, global const Jpeg *jpeg, uint component_index, uint group,
                              local const ushort *table, local const uint *order, local uint *coefficients)
{
    global const Component *component = &jpeg->components[component_index];
    const uint blocks_across = jpeg->width * component->across;
    const uint number = (group - component->first_group) * BLOCK_GROUP + get_local_id(0);
    const uint y = number / blocks_across, x = number - y * blocks_across;
    if (y >= jpeg->height * component->down)
        return;
    if (component->blocks)
        load_block(AT(short8, component->blocks) + 8 * number, order, coefficients);
    else
        read_block(work, jpeg, component_index, x, y, table, order, coefficients);

    int v[8][8];
#pragma unroll
    for (uint word = 0; word < 32; word++) {
        const uint pair = coefficients[word * BLOCK_GROUP];
        v[word / 4][word % 4 * 2] = (short)pair;
        v[word / 4][word % 4 * 2 + 1] = (int)pair >> 16;
    }
#pragma unroll
    for (uint c = 0; c < 8; c++)
        IDCT(v[0][c], v[1][c], v[2][c], v[3][c], v[4][c], v[5][c], v[6][c], v[7][c], 11, TO_SHORT)
    global uint2 *lines = AT(uint2, component->plane) + 8 * y * blocks_across + x;
#pragma unroll
    for (uint r = 0; r < 8; r++) {
        IDCT(v[r][0], v[r][1], v[r][2], v[r][3], v[r][4], v[r][5], v[r][6], v[r][7], 18, TO_SAMPLE)
        lines[r * blocks_across] = (uint2)(v[r][0] | v[r][1] << 8 | v[r][2] << 16 | (uint)v[r][3] << 24,
                                          v[r][4] | v[r][5] << 8 | v[r][6] << 16 | (uint)v[r][7] << 24);
    }
}

// One item takes one block to its samples: from its bits in the stream, or from the host's coefficients.
kernel __attribute__((reqd_work_group_size(BLOCK_GROUP, 1, 1)))
void reconstruct(global uchar *work, uint images)
{
    local uint4 table[TABLE / 8];
    // For each coefficient in the stream's or the host's order, its divisor, and from bit 16 its natural index.
    local uint order[64];
    // Two coefficients to a word. An item's words lie BLOCK_GROUP apart, and so in one bank.
    local uint coefficients[32 * BLOCK_GROUP];

    global const DecodeEntry *entry = find_entry(work, images, BLOCK_GROUPS);
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const bool is_sound = entry->jpeg && !(entry->unsynchronised | entry->damaged);
    const uint item = get_local_id(0), group = get_group_id(0) - entry->first_group[BLOCK_GROUPS];
    uint component_index = 0;
    if (is_sound) {
        component_index = (group >= jpeg->components[1].first_group) + (group >= jpeg->components[2].first_group);
        load_tables(table, AT(ushort, jpeg->tables) + jpeg->components[component_index].table_pair * PAIR + TABLE,
                    jpeg->table_pairs != 0);
        for (uint at = item; at < 64; at += BLOCK_GROUP)
            order[at] = AT(uint, jpeg->components[component_index].divisors)[at];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_sound)
        reconstruct_block(work, jpeg, component_index, group, (local const ushort *)table, order, coefficients + item);
}

// Four neighbouring samples of a plane.
static int4 load_four(global const uchar *samples)
{
    return convert_int4(as_uchar4(*(global const uint *)samples));
}

// A component's values at the four pixels from (x, y), which count from the planes' corner.
static int4 upsampled(global uchar *work, global const Jpeg *jpeg, uint component_index, uint x, uint y)
{
    global const Component *component = &jpeg->components[component_index];
    const uint stride = 8 * jpeg->width * component->across;
    const bool is_narrow = component->across < jpeg->components[0].across;
    const bool is_short = component->down < jpeg->components[0].down;
    const int line = is_short ? y / 2 : y;
    global const uchar *near = work + component->plane + line * stride;
    if (!is_narrow && !is_short)
        return load_four(near + x);

    // Clamping to the plane is right at the picture's edge. Elsewhere it touches no pixel of the region.
    const int far_line = is_short ? clamp(line + (y & 1 ? 1 : -1), 0, (int)component->last_y) : line;
    global const uchar *far = work + component->plane + far_line * stride;
    if (!is_narrow)
        return (3 * load_four(near + x) + load_four(far + x) + (int)(1 + (y & 1))) >> 2;
    const int4 at = clamp((int)x / 2 + (int4)(-1, 0, 1, 2), (int4)0, (int4)component->last_x);
    const int4 under = (int4)(near[at.x], near[at.y], near[at.z], near[at.w]);
    if (!component->smooth)
        return under.yyzz;
    const int4 sums = 3 * under + (int4)(far[at.x], far[at.y], far[at.z], far[at.w]);
    return (3 * sums.yyzz + sums.xzyw + (is_short ? (int4)(8, 7, 8, 7) : (int4)(4, 8, 4, 8))) >> 4;
}

// Upsamples, and converts to RGB. One work-item makes four pixels at a time, COLOUR_RUNS times.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void colour(global uchar *work, uint images)
{
    global const DecodeEntry *entry = find_entry(work, images, COLOUR_GROUPS);
    if (!entry->jpeg || (entry->unsynchronised | entry->damaged))
        return;
    global const Jpeg *jpeg = AT(Jpeg, entry->jpeg);
    const uint fours = jpeg->pixels_width / 4;
    const uint first = (get_group_id(0) - entry->first_group[COLOUR_GROUPS]) * GROUP * COLOUR_RUNS;
    const uint end = min(first + GROUP * COLOUR_RUNS, fours * jpeg->pixels_height);
    for (uint number = first + get_local_id(0); number < end; number += GROUP) {
        const uint line = number / fours;
        const uint x = jpeg->pixels_left + 4 * (number - line * fours), y = jpeg->pixels_top + line;
        int4 red = load_four(work + jpeg->components[0].plane + y * 8 * jpeg->width * jpeg->components[0].across + x);
        int4 green = red, blue = red;
        if (jpeg->component_count == 3) {
            green = upsampled(work, jpeg, 1, x, y);
            blue = upsampled(work, jpeg, 2, x, y);
        }
        if (jpeg->is_ycbcr) {
            const int4 luma = red * 65536 + 32768, cb = green - 128, cr = blue - 128;
            red = clamp((luma + 91881 * cr) >> 16, (int4)0, (int4)255);
            green = clamp((luma - 22554 * cb - 46802 * cr) >> 16, (int4)0, (int4)255);
            blue = clamp((luma + 116130 * cb) >> 16, (int4)0, (int4)255);
        }
        AT(int4, jpeg->pixels)[number] = red | green << 8 | blue << 16;
    }
}
