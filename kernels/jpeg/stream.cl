// What the JPEG kernels share: an image's description, and the reading of its Huffman codes.
//
// The host defines PIECE_BITS, OWN_PIECES, FAST_BITS, END_OF_BLOCK and COLOUR_RUNS, and the work-group
// sizes GROUP and BLOCK_GROUP. A piece is the PIECE_BITS of the stream that one work-item reads, and a
// group answers for OWN_PIECES of them. docs/jpeg.md explains the method.
//
// A kernel with a barrier never returns early, not even as a whole group: PoCL 3.1 miscompiles that.

// One component of an image. Mirrors `ComponentRecord` in src/exec/device/jpeg/record.rs.
typedef struct {
    // Its blocks across and down an MCU, and the place of the first of them within it.
    uint across, down, first_block;
    // Which of the image's pairs of Huffman tables it uses.
    uint table_pair;
    // The offset of its quantisation table, in the form of `order` in `reconstruct`.
    uint divisors;
    // Where the host has read the scans, the offset of the coefficients under the region's MCUs. Otherwise 0.
    uint blocks;
    // The offset of its samples under the region's MCUs.
    uint plane;
    // The last column and line of that plane that belong to the picture.
    uint last_x, last_y;
    // Whether upsampling across interpolates, or repeats each sample.
    uint smooth;
    // The groups of `reconstruct` that earlier components take.
    uint first_group;
} Component;

// One image. Its arrays are given by their offsets. Mirrors `JpegRecord` in src/exec/device/jpeg/record.rs.
typedef struct {
    // The scan without markers or stuffing. Each restart interval begins a new piece.
    uint stream, piece_count;
    // The first byte and the end of each interval.
    uint intervals, interval_count, interval_mcus;
    // Pairs of a DC and an AC table, then the tables of longer codes.
    uint tables, table_pairs;
    // Two bits for each block of an MCU: its pair of tables, and its component.
    uint pair_of_block, component_of_block, mcu_blocks;
    uint mcus_across;
    // The region, in MCUs.
    uint left, top, width, height;
    // Each piece's state on leaving it, and each group's on entering and leaving in the first pass.
    uint exits, borders;
    // Two arrays of uint4: each piece's blocks, then its sums of DC differences.
    uint sums;
    // For each block of the region, where it begins and its DC within its piece.
    uint index;
    // The decoded region, and its place in the planes. Its left and width are multiples of four.
    uint pixels, pixels_left, pixels_top, pixels_width, pixels_height;
    uint component_count, is_ycbcr;
    Component components[3];
} Jpeg;

// A pointer to what lies at `offset` in the work buffer.
#define AT(type, offset) ((global type *)(work + (offset)))

// The entries of a first-level Huffman table, and of a DC and an AC table together.
#define TABLE (1 << FAST_BITS)
#define PAIR (2 * TABLE)

// The entry of the image that this work-group works on, in a launch of kind `launch`.
static global DecodeEntry *find_entry(global uchar *work, uint images, uint launch)
{
    uint low = 0, high = images;
    while (high - low > 1) {
        const uint middle = (low + high) / 2;
        if (AT(DecodeEntry, 0)[middle].first_group[launch] <= get_group_id(0))
            low = middle;
        else
            high = middle;
    }
    return AT(DecodeEntry, 0) + low;
}

// The restart interval that a piece lies in.
static uint find_interval(global uchar *work, global const Jpeg *jpeg, uint piece)
{
    uint low = 0, high = jpeg->interval_count;
    while (high - low > 1) {
        const uint middle = (low + high) / 2;
        if (AT(uint2, jpeg->intervals)[middle].x <= piece * (PIECE_BITS / 8))
            low = middle;
        else
            high = middle;
    }
    return low;
}

// The piece with which a restart interval begins.
static uint first_piece(global uchar *work, global const Jpeg *jpeg, uint interval)
{
    return AT(uint2, jpeg->intervals)[interval].x / (PIECE_BITS / 8);
}

// Copies first-level tables to local memory. All work-items of the group call this, and then wait at a barrier.
static void load_tables(local uint4 *into, global const ushort *from, uint tables)
{
    for (uint at = get_local_id(0); at < tables * (TABLE / 8); at += get_local_size(0))
        into[at] = ((global const uint4 *)from)[at];
}

static uint big_endian(uint word)
{
    return as_uint(as_uchar4(word).wzyx);
}

// A symbol holds the bits of its code and value together, those of the value alone, and how far it
// moves the coefficient's index. Mirrors `symbol` in src/exec/device/jpeg/tables.rs.
#define TOTAL(symbol) ((symbol) & 31)
#define SIZE(symbol) ((symbol) >> 5 & 15)
#define ADVANCE(symbol) ((symbol) >> 9)

// The symbol whose code begins `window`. No code has more than 31 bits with its value. Every prefix has
// an entry, so no stream can lead outside the tables or fail to move on.
static uint look_up(local const ushort *table, global const ushort *longer, uint window)
{
    const uint symbol = table[window >> (32 - FAST_BITS)];
    if (TOTAL(symbol))
        return symbol;
    return longer[(symbol >> 5 << (16 - FAST_BITS)) + (window >> 16 & (0xffff >> FAST_BITS))];
}

// The signed value that follows the symbol's code in `window`.
static int value_of(uint symbol, uint window)
{
    const uint mask = (1u << SIZE(symbol)) - 1, bits = window >> (32 - TOTAL(symbol)) & mask;
    return bits > mask / 2 ? bits : bits - mask;
}

// A decoder's state between pieces: the bits that it has read of the next piece, the coefficient's
// index, and the block within the MCU. An interval begins in state 0.
#define STATE(bits, index, block) ((bits) | (index) << 5 | (block) << 11)
#define STATE_BITS(state) ((state) & 31)
#define STATE_INDEX(state) ((state) >> 5 & 63)
#define STATE_BLOCK(state) ((state) >> 11 & 15)
