//! `tollgate ban add --file`.

use std::{
    fs::{self, File},
    net::Ipv4Addr,
};

use super::rig::CLIENT;
use crate::support::{
    process::{Ended, run},
    site::{HIVE, Site},
};

fn add(site: &Site, list: impl AsRef<[u8]>) -> Ended {
    fs::write(site.launch.path("list.txt"), list).unwrap();
    site.run(&["ban", "add", "--file", "list.txt"])
}

#[test]
fn a_list_is_read_as_editors_save_it() {
    let list =
        "\u{feff}203.0.113.7\r\n\r\n# scrapers\r\n\t198.51.100.0/24 ; SBL1\r\n203.0.113.7 # again";
    let utf_16 = list.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [list.into(), list.replace("\r\n", "\r").into_bytes(), utf_16] {
        let site = Site::start(HIVE);
        assert_eq!(add(&site, bytes).stdout, "2 addresses and ranges are banned.\n");
        assert_eq!(site.banned(), ["198.51.100.0/24", CLIENT]);
    }
}

#[test]
fn a_dash_is_standard_input() {
    let site = Site::start(HIVE);
    fs::write(site.launch.path("list.txt"), CLIENT).unwrap();
    let input = File::open(site.launch.path("list.txt")).unwrap();
    run(site.beside(&["ban", "add", "--file", "-"]).stdin(input)).assert_says(0, &[]);
    assert!(site.turns_away(CLIENT));
}

#[test]
fn a_bad_or_protected_line_is_named_and_nothing_is_banned() {
    let site = Site::start(HIVE);
    for (line, cause) in [
        ("203.0.113.256", "not an address"),
        ("203.0.113.1;203.0.113.2", "not an address"),
        ("\x1b[2J", "\\u{1b}[2J"),
        ("192.0.2.1", "never banned"),
        ("0.0.0.0/0", "everyone"),
    ] {
        add(&site, format!("# list\n{CLIENT}\n\n{line}\n"))
            .assert_says(1, &["list.txt, line 4", cause, "nothing was banned"]);
    }
    add(&site, "# empty\n").assert_says(1, &["no addresses"]);
    site.run(&["ban", "add", "--file", "missing.txt"]).assert_says(1, &["cannot read missing.txt"]);
    assert!(site.banned().is_empty());
}

#[test]
fn the_longest_list_is_banned_and_listed_whole() {
    let site = Site::start(HIVE);
    let first = Ipv4Addr::new(198, 18, 0, 0).to_bits();
    let list: Vec<_> =
        (first..first + 100_000).map(|bits| Ipv4Addr::from(bits).to_string()).collect();
    fs::write(site.launch.path("list.txt"), list.join("\n")).unwrap();
    // Without the harness's deadline: a debug build on a busy machine may need longer.
    let printed = |arguments| {
        let output = site.beside(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    printed(&["ban", "add", "--file", "list.txt"]);
    let table = printed(&["ban", "list"]);
    assert!(table.lines().skip(1).map(|row| row.split(' ').next().unwrap()).eq(&list));
    assert!(site.turns_away(&list[99_999]));
}
