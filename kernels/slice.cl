// The head of a slice's work buffer. Every offset in it counts bytes from the buffer's start.

// The launches in which images have different numbers of work-groups. Each is an index into `first_group`.
#define PIECE_GROUPS 0
#define BLOCK_GROUPS 1
#define COLOUR_GROUPS 2

// The buffer begins with an entry for each image that the device decodes.
// Mirrors `DecodeEntry` in src/exec/device/slice.rs.
typedef struct {
    // The offset of the image's `Jpeg`, or 0 if the host could not write one.
    uint jpeg;
    // For each of the launches above, the work-groups of all earlier images.
    uint first_group[3];
    // A kernel sets one of these flags to give the image up, and the CPU then decodes the sample.
    uint unsynchronised;
    uint damaged;
} DecodeEntry;
