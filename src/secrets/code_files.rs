//! The members of an archive in which what looks like a password is nearly always an example.

/// The endings of source code, of what is compiled from it, and of its manuals.
const ENDINGS: &str = "a adoc bash bat c cc cjs class cpp cs css cts dart dll dylib erl ex exe exs \
    go gradle groovy h hpp hs htm html java jl js jsx kt lua m map md mdx mjs mo mts node o php pl pm \
    po proto ps1 pxd py pyc pyd pyi pyx r rb rs rst scala sh so svelte swift ts tsx vue wasm zig";
/// The names, without their endings, of what describes or builds a package.
const NAMES: &str =
    "changelog changes dockerfile history license makefile metadata news pkg-info readme";
const FOLDERS: &str = ".github __tests__ doc docs example examples fixtures node_modules site-packages \
    spec test testdata tests";

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Whether the file's own name says that it is source code or a manual.
pub fn has_name_of_code(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((stem, "txt")) => is_among(stem, NAMES),
        Some((_, ending)) => is_among(ending, ENDINGS),
        None => is_among(name, NAMES),
    }
}

/// Whether the file is source code or a manual, or lies among a package's tests and examples.
pub fn is_code(path: &str) -> bool {
    has_name_of_code(path) || path.rsplit('/').skip(1).any(|folder| is_among(folder, FOLDERS))
}
