// The pieces of the stream that a work-group reads.

// A group keeps its pieces in local memory. In global memory each item would read a cache line of its
// own, and at nearly every symbol one of them would miss and hold up the others. A gap after every
// 32 words spreads the pieces over the banks.
#define PIECE_WORDS (PIECE_BITS / 32)
#define SPREAD(index) ((index) + (index) / 32)
#define LOCAL_WORDS SPREAD(GROUP * PIECE_WORDS + 4)
#define LOCAL_WORD(index) stream[SPREAD(index)]

// Loads `count` pieces, and the four words after them.
static void load_pieces(local uint *stream, global const uint *words, uint count)
{
#pragma unroll 4
    for (uint i = 4 * get_local_id(0); i < count * PIECE_WORDS + 4; i += 4 * GROUP) {
        const uint4 four = *(global const uint4 *)(words + i);
        local uint *into = &LOCAL_WORD(i);
        into[0] = big_endian(four.x);
        into[1] = big_endian(four.y);
        into[2] = big_endian(four.z);
        into[3] = big_endian(four.w);
    }
}

// A place in the group's pieces, with the two words there. No symbol then waits for a load from the stream.
typedef struct {
    uint position, high, low;
    // The index of the word after those.
    uint next;
} Cursor;

static Cursor cursor_at(local const uint *stream, uint position)
{
    return (Cursor){position, LOCAL_WORD(position / 32), LOCAL_WORD(position / 32 + 1), position / 32 + 2};
}

// The 32 bits at the cursor.
static uint window_at(Cursor cursor)
{
    return upsample(cursor.high, cursor.low) << (cursor.position & 31) >> 32;
}

// Gives the symbol at the cursor, and moves past it.
static uint take_symbol(Cursor *cursor, local const uint *stream, local const ushort *table, global const ushort *longer)
{
    const uint after = LOCAL_WORD(cursor->next);
    const uint symbol = look_up(table, longer, window_at(*cursor));
    const bool leaves_word = (cursor->position & 31) + TOTAL(symbol) >= 32;
    cursor->position += TOTAL(symbol);
    cursor->high = leaves_word ? cursor->low : cursor->high;
    cursor->low = leaves_word ? after : cursor->low;
    cursor->next += leaves_word;
    return symbol;
}

// Where values are not needed, one look-up can pass a run of AC symbols. A run's entry is that of one symbol with their
// summed TOTAL and ADVANCE. Those before the last move the index by at most RUN_ADVANCE.
#define RUN_ADVANCE 12

// The tables of runs take the place of the third pair, which few images have.
#define RUN_TABLE(pair) (2 * PAIR + (pair) * TABLE)

// From a coefficient's index below this, every run lies within the block.
#define RUN_LIMIT(jpeg) ((jpeg)->table_pairs < 3 ? 64 - RUN_ADVANCE : 0)

// Makes the tables of runs. All work-items of the group call this between two barriers.
static void make_run_tables(local ushort *tables, uint pairs)
{
    for (uint at = get_local_id(0); at < (pairs < 3 ? pairs * TABLE : 0); at += GROUP) {
        local const ushort *ac = tables + at / TABLE * PAIR + TABLE;
        uint run = ac[at % TABLE];
        while (TOTAL(run) && TOTAL(run) < FAST_BITS && ADVANCE(run) <= RUN_ADVANCE) {
            const uint next = ac[(at << TOTAL(run)) % TABLE];
            if (!TOTAL(next) || TOTAL(run) + TOTAL(next) - SIZE(next) > FAST_BITS || ADVANCE(next) > END_OF_BLOCK)
                break;
            run = (TOTAL(run) + TOTAL(next)) | (ADVANCE(run) + ADVANCE(next)) << 9;
        }
        tables[RUN_TABLE(0) + at] = run;
    }
}

// The table for the AC symbols at `position`: that of runs, if all the symbols of any run would begin before `end`.
static uint ac_table(uint pair, uint index, uint run_limit, uint position, uint end)
{
    return index < run_limit && position + FAST_BITS < end ? RUN_TABLE(pair) : pair * PAIR + TABLE;
}
