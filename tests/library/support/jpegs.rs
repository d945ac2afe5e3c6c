//! JPEGs of every kind, and repeatable damage to them.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

use super::{noise, pixel};

/// What devices decode: grey, and 4:4:4, 4:2:2, 4:2:0 and 4:4:0.
pub const SAMPLINGS: [(ColorType, SamplingFactor); 5] = [
    (ColorType::Luma, SamplingFactor::F_1_1),
    (ColorType::Rgb, SamplingFactor::F_1_1),
    (ColorType::Rgb, SamplingFactor::F_2_1),
    (ColorType::Rgb, SamplingFactor::F_2_2),
    (ColorType::Rgb, SamplingFactor::F_1_2),
];

/// A baseline JPEG with the standard's tables, until a field says otherwise.
#[derive(Clone, Copy)]
pub struct Jpeg {
    pub size: [usize; 2],
    pub sampling: (ColorType, SamplingFactor),
    pub quality: u8,
    /// MCUs between restart markers, or 0.
    pub restart_interval: u16,
    pub progressive: bool,
}

impl Jpeg {
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, sampling: SAMPLINGS[3], quality: 85, restart_interval: 0, progressive: false }
    }

    /// `draw` gives the pixel at a row and a column.
    pub fn of(self, draw: impl Fn(usize, usize) -> [u8; 3]) -> Vec<u8> {
        let (Self { size: [height, width], sampling: (colour, factor), .. }, mut file) = (self, Vec::new());
        let channels = match colour {
            ColorType::Luma => 1,
            ColorType::Cmyk => 4,
            _ => 3,
        };
        let mut samples = Vec::with_capacity(height * width * channels);
        for y in 0..height {
            for [red, green, blue] in (0..width).map(|x| draw(y, x)) {
                samples.extend_from_slice(&[red, green, blue, red][..channels]);
            }
        }
        let mut encoder = Encoder::new(&mut file, self.quality);
        encoder.set_sampling_factor(factor);
        encoder.set_restart_interval(self.restart_interval);
        encoder.set_progressive(self.progressive);
        encoder.encode(&samples, width as u16, height as u16, colour).unwrap();
        file
    }

    pub fn of_noise(self, seed: usize) -> Vec<u8> {
        self.of(|y, x| pixel(seed, y, x))
    }

    /// Slopes with some grain, whose blocks end early as a photograph's do.
    pub fn of_slopes(self, seed: usize) -> Vec<u8> {
        self.of(|y, x| {
            let grain = usize::from(pixel(seed, y, x)[0] % 16);
            [x + grain, y + seed, (x + y) / 3].map(|level| level as u8)
        })
    }
}

/// Files of every sampling, with and without restart markers, each damaged in one way.
pub fn mutants(size: [usize; 2], count: usize) -> Vec<Vec<u8>> {
    let originals = (0..3 * SAMPLINGS.len()).map(|seed| {
        let (sampling, restart_interval) = (SAMPLINGS[seed % SAMPLINGS.len()], [0, 2, 11][seed % 3]);
        let jpeg = Jpeg { sampling, restart_interval, quality: 90, ..Jpeg::new(size) };
        if seed % 2 == 0 { jpeg.of_noise(seed) } else { jpeg.of_slopes(seed) }
    });
    let originals: Vec<_> = originals.collect();
    (0..count).map(|seed| mutate(originals[seed % originals.len()].clone(), seed)).collect()
}

/// Where the markers are whose code is `wanted`.
pub fn markers(file: &[u8], wanted: impl Fn(u8) -> bool) -> Vec<usize> {
    (0..file.len() - 1).filter(|&at| file[at] == 0xff && wanted(file[at + 1])).collect()
}

/// The number of ways shares no factor with that of the originals, so each meets each.
fn mutate(mut file: Vec<u8>, seed: usize) -> Vec<u8> {
    let mut draws = (file.len() << 32) + (seed << 8)..;
    let mut below = |limit: usize| noise(draws.next().unwrap()) % limit;
    let [frame, huffman, quantisation, scan] =
        [0xc0, 0xc4, 0xdb, 0xda].map(|marker| markers(&file, |code| code == marker));
    let restarts = markers(&file, |code| (0xd0..=0xd7).contains(&code));
    // The end marker stays: a file without one never reaches a device.
    let data = scan[0] + 2 + usize::from(file[scan[0] + 3])..file.len() - 2;
    let [at, other] = [(); 2].map(|()| data.start + below(data.len()));
    let run = at..data.end.min(at + 1 + below(300));
    let table = huffman[below(huffman.len())];
    let restart = restarts.get(below(restarts.len().max(1))).copied();
    match (seed % 13, restart) {
        (0, _) => file[at] ^= 1 << below(8),
        (1, _) => (0..8).for_each(|_| file[data.start + below(data.len())] ^= 1 << below(8)),
        (2, _) => drop(file.drain(run)),
        (3, _) => drop(file.drain(at..data.end)),
        (4, _) => drop(file.splice(other..other, file[run].to_vec())),
        // Only zeros are the shortest codes, and only ones are no code.
        (5, _) => {
            let pattern = [[0, 0], [0xff, 0]][below(2)];
            run.for_each(|place| file[place] = pattern[(place - at) % 2]);
        }
        // A code changes its length, and the segment keeps its own.
        (6, _) => {
            let counts = &mut file[table + 5..][..16];
            let used: Vec<_> = (0..16).filter(|&bits| counts[bits] > 0).collect();
            counts[used[below(used.len())]] -= 1;
            counts[below(16)] += 1;
        }
        (7, _) => file[table + 21 + below(12)] = below(256) as u8,
        (8, _) => file[quantisation[0] + 5..][..1 + below(64)].fill([0, 255][below(2)]),
        // The height, the width, or a component's sampling.
        (9, _) => match below(3) {
            0 => file[frame[0] + 11] = [0x11, 0x12, 0x21, 0x22][below(4)],
            side => file[frame[0] + 4 + 2 * side] ^= 1 << below(8),
        },
        (10, Some(restart)) => file[restart + 1] ^= 1 + below(7) as u8,
        (11, Some(restart)) => drop(file.drain(restart..restart + 2)),
        (10..=11, None) => drop(file.splice(at..at, [0xff, 0xd0 + below(8) as u8])),
        // A restart interval that the data does not have.
        _ => drop(file.splice(scan[0]..scan[0], [0xff, 0xdd, 0, 4, 0, below(20) as u8])),
    }
    file
}
