//! What can be learnt about whether a file is complete.

use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};

/// Its file system and its inode, where the platform has them.
pub fn identity(file: &Metadata) -> (u64, u64) {
    #[cfg(unix)]
    return (std::os::unix::fs::MetadataExt::dev(file), std::os::unix::fs::MetadataExt::ino(file));
    #[cfg(not(unix))]
    (0, 0)
}

/// Whether it ends as a JPEG or a PNG does. A close alone proves nothing: the writer may be back with more.
pub fn has_ending(mut file: &File) -> bool {
    let mut tail = [0; 8];
    let read = file.seek(SeekFrom::End(-8)).and_then(|_| file.read_exact(&mut tail));
    read.is_ok() && (tail.ends_with(b"\xff\xd9") || tail == *b"IEND\xae\x42\x60\x82")
}

/// Whether any process has it open for writing. Linux tells the file's owner, by refusing a read lease.
#[cfg(target_os = "linux")]
pub fn has_writer(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;

    const F_SETSIG: libc::c_int = 10;
    /// ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS and ZFS. NFS and SMB refuse leases for other reasons too.
    const LOCAL: [u32; 7] = [0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0xf2f52010, 0x2fc12fc1];
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open throughout, zeros are a valid `statfs`, and these commands take integers.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        if libc::fstatfs(descriptor, &mut system) != 0 || !LOCAL.contains(&(system.f_type as u32)) {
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
