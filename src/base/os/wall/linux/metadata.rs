//! Landlock guards a file's content, but not its mode, owner or times. This does that part.

use std::path::Path;

use libc::*;

use super::filter::{Answer, Call, Trap};
use super::targets::{FileName, real_path};

const SYS_FCHMODAT2: c_long = 452;

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
enum Naming {
    Path,
    /// The path's last link is not followed.
    Link,
    Descriptor,
    /// A folder's descriptor and a path, with the position of its flags if it has any.
    At(Option<usize>),
}

const CALLS: &[(c_long, Naming)] = &[
    (SYS_fchmod, Naming::Descriptor),
    (SYS_fchown, Naming::Descriptor),
    (SYS_fsetxattr, Naming::Descriptor),
    (SYS_fremovexattr, Naming::Descriptor),
    (SYS_setxattr, Naming::Path),
    (SYS_removexattr, Naming::Path),
    (SYS_lsetxattr, Naming::Link),
    (SYS_lremovexattr, Naming::Link),
    (SYS_fchmodat, Naming::At(None)),
    (SYS_FCHMODAT2, Naming::At(Some(3))),
    (SYS_fchownat, Naming::At(Some(4))),
    (SYS_utimensat, Naming::At(Some(3))),
    #[cfg(target_arch = "x86_64")]
    (SYS_chmod, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (SYS_chown, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (SYS_lchown, Naming::Link),
    #[cfg(target_arch = "x86_64")]
    (SYS_utime, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (SYS_utimes, Naming::Path),
];

pub fn traps() -> impl Iterator<Item = Trap> {
    CALLS.iter().map(|(number, _)| Trap::always(*number))
}

fn file_name(arguments: [u64; 6], naming: Naming) -> FileName {
    let (descriptor, path_position, follows_last_link) = match naming {
        Naming::Descriptor => (arguments[0] as c_int, 0, true),
        Naming::Path => (AT_FDCWD, arguments[0], true),
        Naming::Link => (AT_FDCWD, arguments[0], false),
        Naming::At(flags) => {
            let follows = flags.is_none_or(|at| arguments[at] as c_int & AT_SYMLINK_NOFOLLOW == 0);
            (arguments[0] as c_int, arguments[1], follows)
        }
    };
    FileName { descriptor, path_position, follows_last_link }
}

/// Refuses a change to the metadata of a file that is not writable. Returns `None` for a call that
/// changes no file's metadata.
pub fn decide(call: Call, is_writable: impl Fn(&Path) -> bool) -> Option<Answer> {
    let (_, naming) = CALLS.iter().find(|(number, _)| *number == call.number)?;
    let file = real_path(call, &file_name(call.arguments, *naming));
    let is_refused =
        file.is_some_and(|file| !is_writable(&file) && file.symlink_metadata().is_ok());
    Some(if is_refused { Answer::Fail(EACCES) } else { Answer::Proceed })
}
