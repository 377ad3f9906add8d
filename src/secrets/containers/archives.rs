//! Zip and tar files. A document of Word or Excel is a zip file too.

use std::io::{self, Cursor, Write};

use foldhash::HashMap;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{MARK, Repacked, Unpacker, if_changed, sqlite, sqlite_log};

/// Where the zip file in `bytes` starts. One that can be run, as a `.pyz` can, has a line first.
pub fn zip_start(bytes: &[u8]) -> Option<usize> {
    let start = if bytes.starts_with(b"#!") { memchr::memchr(b'\n', bytes)? + 1 } else { 0 };
    infer::archive::is_zip(&bytes[start..]).then_some(start)
}

#[derive(Default)]
struct Member {
    path: String,
    content: Vec<u8>,
    new_content: Option<Vec<u8>>,
}

impl Unpacker<'_> {
    fn change_members(&mut self, members: &mut [Member]) {
        for member in members.iter_mut().filter(|member| !member.content.is_empty()) {
            member.new_content = self.member(&member.path, &member.content);
        }
        let paths = members.iter().enumerate().map(|(index, it)| (it.path.clone(), index));
        let indexes: HashMap<_, _> = paths.collect();
        for index in 0..members.len() {
            if members[index].content.starts_with(sqlite::HEADER) {
                let side = |ending| indexes.get(&format!("{}{ending}", members[index].path));
                let sides = sqlite_log::LOG_ENDINGS.map(|ending| side(ending).copied());
                self.merge_logs(members, index, sides);
            }
        }
    }

    /// A log fits only the pages that it was written for. So if a database or its log changes, the
    /// database takes in the log, which is left empty.
    fn merge_logs(&mut self, members: &mut [Member], database: usize, sides: [Option<usize>; 2]) {
        let logs = sides.map(|side| side.map_or(&[][..], |index| &members[index].content));
        if logs.iter().all(|log| log.is_empty()) {
            return;
        }
        let Ok(whole) = sqlite_log::merged(&members[database].content, logs) else { return };
        let changed = if_changed(self.content("", &whole));
        let mut files = sides.into_iter().flatten().chain([database]);
        if changed.is_some() || files.any(|index| members[index].new_content.is_some()) {
            members[database].new_content = Some(changed.unwrap_or(whole));
            for index in sides.into_iter().flatten() {
                members[index].new_content = Some(Vec::new());
            }
        }
    }

    fn new_name(&mut self, name: &[u8]) -> Option<String> {
        if_changed(self.change.text("", name)).map(|new| String::from_utf8_lossy(&new).into_owned())
    }

    fn zip_member(
        &mut self,
        archive: &mut ZipArchive<Cursor<&[u8]>>,
        index: usize,
    ) -> io::Result<Vec<u8>> {
        let file = archive.by_index(index)?;
        // It would use up the room that the other members need.
        if file.size() >= self.room {
            return Err(self.past_limit());
        }
        self.read(file)
    }

    /// A zip file that was cut short has no list of its members, but they can still be unpacked.
    fn cut_zip(&mut self, bytes: &[u8]) -> Repacked {
        let mut rest = bytes;
        while !self.change.is_for_sharing()
            && let Ok(Some(file)) = zip::read::read_zipfile_from_stream(&mut rest)
        {
            let path = file.name().to_owned();
            let content = self.read(file)?;
            if self.member(&path, &content).is_some() {
                return self.hidden_whole(bytes, MARK);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    pub(super) fn zip(&mut self, bytes: &[u8]) -> Repacked {
        let Ok(mut archive) = ZipArchive::new(Cursor::new(bytes)) else {
            return self.cut_zip(bytes);
        };
        let (mut members, mut names) = (Vec::new(), Vec::new());
        for index in 0..archive.len() {
            let path = archive.name_for_index(index).unwrap_or_default().to_owned();
            names.push(self.new_name(path.as_bytes()));
            let mut member = Member { path, ..Member::default() };
            match self.zip_member(&mut archive, index) {
                Ok(content) => member.content = content,
                Err(_) if self.change.is_for_sharing() => {
                    let packed = self.read(archive.by_index_raw(index)?)?;
                    member.new_content = self.change.hide(&packed);
                }
                Err(_) => {}
            }
            members.push(member);
        }
        self.change_members(&mut members);
        let comment = if_changed(self.change.text("", archive.comment()));
        if comment.is_none()
            && names.iter().all(Option::is_none)
            && members.iter().all(|member| member.new_content.is_none())
        {
            return Ok(None);
        }
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        let mut comment = comment.unwrap_or(archive.comment().into());
        comment.truncate(u16::MAX.into());
        writer.set_raw_comment(comment.into());
        for (index, (member, name)) in members.into_iter().zip(names).enumerate() {
            let file = archive.by_index_raw(index)?;
            let name = name.unwrap_or(member.path);
            let Some(content) = member.new_content else {
                // A raw copy would lose the mark that says that the file is encrypted.
                if file.encrypted() {
                    return self.hidden_whole(bytes, zip_start(bytes).unwrap_or(0) + MARK);
                }
                writer.raw_copy_file_rename(file, name)?;
                continue;
            };
            // Not every method that can be read can be written.
            let method = match file.compression() {
                CompressionMethod::Stored => CompressionMethod::Stored,
                _ => CompressionMethod::Deflated,
            };
            writer.start_file(name, file.options().compression_method(method))?;
            writer.write_all(&content)?;
        }
        let first_line = &bytes[..zip_start(bytes).unwrap_or(0)];
        Ok(Some([first_line, &writer.finish()?.into_inner()].concat()))
    }

    pub(super) fn tar(&mut self, bytes: &[u8]) -> Repacked {
        let (mut headers, mut members) = (Vec::new(), Vec::new());
        let mut is_renamed = false;
        let mut long_path = None;
        // Read raw, a long name is an entry of its own, which comes before its file.
        for entry in tar::Archive::new(bytes).entries()?.raw(true) {
            let entry = entry?;
            let mut header = entry.header().clone();
            let content = self.read(entry)?;
            let path = String::from_utf8_lossy(&header.path_bytes()).into_owned();
            if let Some(name) = self.new_name(path.as_bytes()) {
                is_renamed |= header.set_path(name).is_ok();
            }
            let kind = header.entry_type();
            let is_name = kind.is_gnu_longname() || kind.is_gnu_longlink();
            if is_name || kind.is_pax_local_extensions() || kind.is_pax_global_extensions() {
                let new = if is_name {
                    let name = String::from_utf8_lossy(&content).trim_end_matches('\0').to_owned();
                    let new = self.new_name(name.as_bytes()).map(|new| (new + "\0").into_bytes());
                    long_path = kind.is_gnu_longname().then_some(name).or(long_path);
                    new
                } else {
                    self.pax_records(&content, &mut long_path)
                };
                is_renamed |= new.is_some();
                headers.push((header, new.or(Some(content))));
                members.push(Member::default());
            } else {
                headers.push((header, None));
                let path = long_path.take().unwrap_or(path);
                members.push(Member { path, content, new_content: None });
            }
        }
        self.change_members(&mut members);
        if !is_renamed && members.iter().all(|member| member.new_content.is_none()) {
            return Ok(None);
        }
        let mut builder = tar::Builder::new(Vec::new());
        for ((mut header, extension), member) in headers.into_iter().zip(members) {
            let content = extension.or(member.new_content).unwrap_or(member.content);
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content.as_slice())?;
        }
        builder.into_inner().map(Some)
    }

    /// The records of an extended header, if one has changed. It notes the path that they give.
    fn pax_records(&mut self, records: &[u8], path: &mut Option<String>) -> Option<Vec<u8>> {
        let mut written = Vec::new();
        let mut is_changed = false;
        for record in tar::PaxExtensions::new(records).map_while(Result::ok) {
            let (key, mut value) = (record.key_bytes(), record.value_bytes().to_vec());
            if key == b"path" {
                *path = Some(String::from_utf8_lossy(&value).into_owned());
            }
            let is_number = key.ends_with(b"time") || key.ends_with(b"id") || key == b"size";
            if !is_number && let Some(new) = if_changed(self.change.text("", &value)) {
                (value, is_changed) = (new, true);
            }
            // A record starts with its length, which counts its own digits.
            let rest = [b" ", key, b"=", &value, b"\n"].concat();
            let digits = (rest.len() + rest.len().to_string().len()).to_string().len();
            written.extend((rest.len() + digits).to_string().bytes().chain(rest));
        }
        is_changed.then_some(written)
    }
}
