//! Makes the namespaces that commands then enter.
//!
//! A process with threads may not enter a user namespace, so each step runs in a short-lived child,
//! which hands back descriptors. Between fork and exit it makes system calls only, and allocates nothing.

use std::ffi::{CStr, CString};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Arc;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_RDONLY};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change,
};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketType,
};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::checked;
use crate::os::sandbox::{Access, Rules};

#[derive(Debug)]
pub struct Namespaces {
    /// Root does without one, in which it could not use other users' files.
    user: Option<OwnedFd>,
    network: OwnedFd,
}

/// A view of the file system that is read-only but for `list`.
#[derive(Debug)]
pub struct Mounts {
    pub list: Vec<Mount>,
    namespace: OwnedFd,
    /// Its own `/dev/pts`, which does not hold the user's terminals.
    pub terminals: OwnedFd,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    path: CString,
    access: Access,
    is_folder: bool,
    /// A mount comes off when its file is replaced from outside, so a new inode needs a new view.
    inode: (u64, i64),
}

pub fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

/// The rules whose paths exist.
pub fn mount_list(rules: &Rules) -> io::Result<Vec<Mount>> {
    let existing = rules.effective().filter_map(|(path, access)| {
        Some((path, access, path.symlink_metadata().ok().filter(|found| !found.is_symlink())?))
    });
    let mounts = existing.map(|(path, access, found)| {
        // Inode numbers are used again at once, so the time of birth goes with them.
        let born = found.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let inode = (found.ino(), born.map_or(0, |born| born.as_nanos() as i64));
        Ok(Mount { path: c_path(path)?, access, is_folder: found.is_dir(), inode })
    });
    mounts.collect()
}

impl Namespaces {
    /// `None` where the system forbids them, or any step that they are wanted for.
    pub fn create() -> Option<Self> {
        let as_root = rustix::process::geteuid().is_root().then(|| Self::unshare(false).ok()).flatten();
        as_root.or_else(|| Self::unshare(true).ok())
    }

    fn unshare(with_user: bool) -> io::Result<Self> {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let maps = [
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        let [user, network] = in_child(move || {
            let user_flag = if with_user { UnshareFlags::NEWUSER } else { UnshareFlags::empty() };
            // SAFETY: the child has one thread, and the table of descriptors is not unshared.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET | user_flag)? };
            for (file, map) in maps.iter().filter(|_| with_user) {
                rustix::io::write(rustix::fs::open(*file, OFlags::WRONLY, Mode::empty())?, map.as_bytes())?;
            }
            raise_loopback()?;
            // A trial, since some containers allow namespaces but no mounts.
            read_only_view()?;
            Ok([open(c"/proc/self/ns/user")?, open(c"/proc/self/ns/net")?])
        })?;
        Ok(Self { user: with_user.then_some(user), network })
    }

    /// Only for a child that has just been forked.
    pub fn enter(&self, mounts: Option<&Mounts>, private_network: bool) -> io::Result<()> {
        let namespaces = [
            self.user.as_ref(),
            private_network.then_some(&self.network),
            mounts.map(|mounts| &mounts.namespace),
        ];
        namespaces
            .into_iter()
            .flatten()
            .try_for_each(|namespace| Ok(move_into_link_name_space(namespace.as_fd(), None)?))
    }

    pub fn mount(self: &Arc<Self>, list: Vec<Mount>) -> io::Result<Mounts> {
        let (namespaces, steps) = (self.clone(), list.clone());
        let [namespace, terminals] = in_child(move || {
            namespaces.enter(None, false)?;
            read_only_view()?;
            steps.iter().try_for_each(Mount::apply)?;
            // Without it, commands only lack pseudo-terminals of their own.
            let has_terminals =
                mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")
                    .is_ok();
            Ok([open(c"/proc/self/ns/mnt")?, open(if has_terminals { c"/dev/pts" } else { c"/dev/null" })?])
        })?;
        Ok(Mounts { list, namespace, terminals })
    }
}

impl Mount {
    fn apply(&self) -> io::Result<()> {
        let path = self.path.as_c_str();
        match self.access {
            Access::Hidden if self.is_folder => {
                Ok(mount(c"tmpfs", path, c"tmpfs", MountFlags::RDONLY, c"mode=000")?)
            }
            // A device that may not be opened. Plain /dev/null would let a write seem to succeed.
            Access::Hidden => {
                set_attribute(mount_bind(c"/dev/null", path).map(|()| path)?, MOUNT_ATTR_NODEV, true, false)
            }
            Access::Protected | Access::ReadOnly => {
                set_attribute(mount_bind_recursive(path, path).map(|()| path)?, MOUNT_ATTR_RDONLY, true, true)
            }
            Access::Writable => {
                mount_bind_recursive(path, path)?;
                // What was read-only to begin with cannot be made writable, and rightly stays so.
                set_attribute(path, MOUNT_ATTR_RDONLY, false, true)
                    .or_else(|_| set_attribute(path, MOUNT_ATTR_RDONLY, false, false))
                    .or(Ok(()))
            }
        }
    }
}

fn read_only_view() -> io::Result<()> {
    // SAFETY: as in `unshare`.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS)? };
    mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    set_attribute(c"/", MOUNT_ATTR_RDONLY, true, true)
}

fn set_attribute(path: &CStr, attribute: u64, is_on: bool, with_submounts: bool) -> io::Result<()> {
    let (attr_set, attr_clr) = if is_on { (attribute, 0) } else { (0, attribute) };
    let attributes = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let flags = if with_submounts { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: both pointers are valid for the call, and the size is that of the structure.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the pointer is valid for the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request).into())
    }
}

fn open(path: &CStr) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::RDONLY, Mode::empty())?)
}

/// Runs `work` in a forked child, and returns the descriptors that it opened.
pub fn in_child<const N: usize>(
    work: impl Fn() -> io::Result<[OwnedFd; N]> + Send + Sync + 'static,
) -> io::Result<[OwnedFd; N]> {
    const SPACE: usize = rustix::cmsg_space!(ScmRights(4));
    let (ours, theirs) = UnixStream::pair()?;
    let child = move || {
        let opened = work()?;
        let (borrowed, mut space) = (opened.each_ref().map(AsFd::as_fd), [MaybeUninit::uninit(); SPACE]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&borrowed));
        rustix::net::sendmsg(&theirs, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        // SAFETY: it ends the child before it would run a program.
        unsafe { libc::_exit(0) }
    };
    // SAFETY: `child` makes only system calls, on data that was prepared before the fork.
    unsafe { std::process::Command::new("/").pre_exec(child).status()? };

    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        &ours,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT,
    )?;
    let received = control.drain().filter_map(|message| {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message { Some(descriptors) } else { None }
    });
    received.flatten().collect::<Vec<_>>().try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
}
