//! The Landlock rules for a command.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::namespaces::Mounts;
use crate::os::sandbox::{Access, Plan, Rules};

/// Earlier versions let any file be truncated.
pub const LEAST_ALONE: i64 = 3;
pub const KNOWS_PORTS: i64 = 4;
pub const TELLS_UNIX_SOCKETS_APART: i64 = 9;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx"];

/// The kernel's Landlock version, or 0 if it has none that is of use.
pub fn version() -> i64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no data.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_VERSION)
    };
    // Version 1 forbids every rename between folders, which no build survives.
    if version >= 2 { version } else { 0 }
}

/// With `mounts`, they do the hiding and the network is private, so only writes and sockets are left.
pub fn build(rules: &Rules, plan: &Plan, mounts: Option<&Mounts>) -> Result<Option<OwnedFd>, RulesetError> {
    if version() == 0 {
        return Ok(None);
    }
    let write = AccessFs::from_write(ABI::V3);
    let mut ruleset = Ruleset::default().handle_access(write)?;
    if !plan.network {
        ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?.scope(Scope::AbstractUnixSocket)?;
    }
    if mounts.is_none() {
        ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
    }
    let limits_ports = mounts.is_none() && !plan.network;
    if limits_ports {
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;

    for port in plan.ports.iter().filter(|_| limits_ports) {
        (&mut ruleset).add_rule(NetPort::new(*port, AccessNet::BindTcp | AccessNet::ConnectTcp))?;
    }
    let read_only: Vec<_> = rules.with(Access::ReadOnly).filter(|_| mounts.is_none()).collect();
    let writable = rules.effective().filter(|(_, access)| *access == Access::Writable).map(|(path, _)| path);
    for path in writable.chain(DEVICES.map(Path::new)) {
        grant_around(&mut ruleset, path, &read_only, write)?;
    }
    if let Some(mounts) = mounts {
        (&mut ruleset).add_rule(PathBeneath::new(mounts.terminals.as_fd(), AccessFs::WriteFile))?;
    } else {
        grant_around(&mut ruleset, Path::new("/dev/pts"), &[], AccessFs::WriteFile.into())?;
        let hidden: Vec<_> = rules.with(Access::Hidden).filter(|path| path.exists()).collect();
        grant_around(&mut ruleset, Path::new("/"), &hidden, AccessFs::ReadFile.into())?;
    }
    Ok(ruleset.into())
}

/// Landlock can only grant, so a folder that holds an exception is granted entry by entry.
fn grant_around(
    ruleset: &mut RulesetCreated,
    path: &Path,
    exceptions: &[&Path],
    access: BitFlags<AccessFs>,
) -> Result<(), RulesetError> {
    let below: Vec<_> = exceptions.iter().copied().filter(|exception| exception.starts_with(path)).collect();
    if below.contains(&path) {
        return Ok(());
    }
    if !below.is_empty() {
        let mut entries = path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        return entries.try_for_each(|entry| grant_around(ruleset, &entry.path(), &below, access));
    }
    match rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
        Ok(opened) => ruleset.add_rule(PathBeneath::new(opened, access)).map(drop),
        Err(_) => Ok(()),
    }
}
