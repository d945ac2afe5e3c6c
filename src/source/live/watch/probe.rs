//! What can be learnt about whether a file is complete.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use tiff::TiffError;
use tiff::tags::Tag;

const JPEG_END: &[u8] = b"\xff\xd9";
const PNG_END: &[u8] = b"IEND\xae\x42\x60\x82";

/// A file's device and inode, where the platform has them.
pub fn identity(file: &Metadata) -> (u64, u64) {
    #[cfg(unix)]
    return (std::os::unix::fs::MetadataExt::dev(file), std::os::unix::fs::MetadataExt::ino(file));
    #[cfg(not(unix))]
    (0, 0)
}

/// Whether a file ends as a JPEG or a PNG does. A close alone proves nothing: the writer may be back with more.
pub fn has_end_marker(mut file: &File) -> bool {
    let mut tail = [0; 8];
    let read = file.seek(SeekFrom::End(-8)).and_then(|_| file.read_exact(&mut tail));
    read.is_ok() && (tail.ends_with(PNG_END) || tail.ends_with(JPEG_END) && !is_cut_short(file))
}

/// Whether a file's format shows that there is more to come. That is so too for a file of only a few bytes.
pub fn is_cut_short(file: &File) -> bool {
    check_complete(BufReader::new(file)).is_err_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

fn read_array<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut array = [0; N];
    file.read_exact(&mut array)?;
    Ok(array)
}

/// Fails with `UnexpectedEof` if the file ends before its format says that it should.
fn check_complete(mut file: BufReader<&File>) -> io::Result<()> {
    let len = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let require = |is_met: bool| if is_met { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
    match read_array::<8>(&mut file)? {
        [0xff, 0xd8, ..] => {
            file.seek_relative(-6)?;
            skip_jpeg_headers(&mut file)?;
            find_end_marker(file, len, JPEG_END)
        }
        [0x89, b'P', b'N', b'G', ..] => find_end_marker(file, len, PNG_END),
        [b'G', b'I', b'F', b'8', ..] => {
            file.seek(SeekFrom::End(-2))?;
            require(read_array(&mut file)? == *b"\0;")
        }
        [b'B', b'M', a, b, c, d, ..] => require(len >= u32::from_le_bytes([a, b, c, d]).into()),
        [b'R', b'I', b'F', b'F', a, b, c, d] => require(len - 8 >= u32::from_le_bytes([a, b, c, d]).into()),
        [b'I', b'I', ..] | [b'M', b'M', ..] => match end_of_tiff(file) {
            Ok(end) => require(len >= end),
            Err(TiffError::IoError(cause)) => Err(cause),
            // Where the directory comes last, the header points nowhere until that is written.
            Err(TiffError::FormatError(_)) => require(false),
            Err(_) => Ok(()),
        },
        _ => Ok(()),
    }
}

/// Moves to a JPEG's first scan, since a thumbnail before that has an end marker of its own.
fn skip_jpeg_headers(file: &mut BufReader<&File>) -> io::Result<()> {
    const START_OF_SCAN: u8 = 0xda;
    loop {
        match read_array(file)? {
            [0xff, marker @ 0xc0..=0xfe, high, low] if marker != START_OF_SCAN => {
                file.seek_relative((i64::from(u16::from_be_bytes([high, low])) - 2).max(0))?
            }
            _ => return Ok(()),
        }
    }
}

/// Looks for `marker` between the file's position and `end`. It searches from the back, since cameras append data of
/// their own after the marker.
fn find_end_marker(mut file: BufReader<&File>, mut end: u64, marker: &[u8]) -> io::Result<()> {
    let first = file.stream_position()?;
    let mut block = [0; 1 << 14];
    while end >= first + marker.len() as u64 {
        let start = end.saturating_sub(block.len() as u64).max(first);
        let block = &mut block[..(end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(block)?;
        if memchr::memmem::find(block, marker).is_some() {
            return Ok(());
        }
        end = start + marker.len() as u64 - 1;
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// The offset at which the pixels of a TIFF's first picture end.
fn end_of_tiff(mut file: BufReader<&File>) -> Result<u64, TiffError> {
    file.rewind()?;
    let mut decoder = tiff::decoder::Decoder::new(file)?;
    let mut end = 0;
    for (starts, lengths) in
        [(Tag::StripOffsets, Tag::StripByteCounts), (Tag::TileOffsets, Tag::TileByteCounts)]
    {
        let starts = decoder.find_tag_unsigned_vec::<u64>(starts)?.unwrap_or_default();
        let lengths = decoder.find_tag_unsigned_vec::<u64>(lengths)?.unwrap_or_default();
        end = starts.iter().zip(lengths).map(|(start, len)| start.saturating_add(len)).fold(end, u64::max);
    }
    Ok(end)
}

/// Whether any process has the file open for writing, or `None` if that is unknown. Linux tells the file's owner, by
/// refusing a read lease.
#[cfg(target_os = "linux")]
pub fn has_writer(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;

    const F_SETSIG: libc::c_int = 10;
    /// ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS and ZFS. NFS and SMB refuse leases for other reasons too.
    const LOCAL_FILE_SYSTEMS: [u32; 7] =
        [0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0xf2f52010, 0x2fc12fc1];
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open throughout, zeros are a valid `statfs`, and these commands take integers.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        if libc::fstatfs(descriptor, &mut system) != 0
            || !LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32))
        {
            return None;
        }
        // A writer that comes during the lease raises SIGIO, which would end the process. SIGURG is ignored.
        if libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) != 0 {
            return None;
        }
        if libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) != 0 {
            return (std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)).then_some(true);
        }
        libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_UNLCK);
    }
    Some(false)
}

#[cfg(not(target_os = "linux"))]
pub fn has_writer(_: &File) -> Option<bool> {
    None
}
