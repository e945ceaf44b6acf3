//! `tollgate schema`, `completions` and `man`.

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    gateway::tollgate,
    process::run,
    site::{BASIC, DIAMOND, HIVE},
};

const RULE: &str = "\n[[rule]]\nname = 'standard'\nlimit = '1/s'\n";

fn printed(arguments: &[&str]) -> String {
    let ended = run(tollgate(Path::new("/")).args(arguments));
    ended.assert_says(0, &[]);
    ended.stdout
}

fn schema() -> Value {
    serde_json::from_str(&printed(&["schema"])).unwrap()
}

fn validator() -> impl Fn(&str) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:policy", schema()).unwrap();
    let index = compiler.compile("urn:policy", &mut schemas).unwrap();
    move |text| {
        let policy: Value = toml::from_str(text).unwrap();
        schemas.validate(&policy, index).map_err(|why| format!("{why:#}"))
    }
}

fn is_accepted(policy: &str) -> bool {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("tollgate.toml"), policy).unwrap();
    tollgate(folder.path()).arg("check").output().unwrap().status.success()
}

#[test]
fn the_examples_and_the_manual_fit_the_schema() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut policies = [BASIC, HIVE, DIAMOND].map(String::from).to_vec();
    for page in pages.filter(|page| page.is_file()).chain([root.join("README.md")]) {
        for block in fs::read_to_string(page).unwrap().split("```toml").skip(1) {
            let snippet = block.split("```").next().unwrap();
            // Many snippets show one table, and a policy needs a rule.
            let forms = [snippet.to_owned(), format!("{snippet}{RULE}")];
            policies.extend(forms.into_iter().find(|policy| is_accepted(policy)));
        }
    }
    assert!(policies.len() > 15, "only {} policies", policies.len());
    let validate = validator();
    for policy in policies {
        assert_eq!(validate(&policy), Ok(()), "{policy}");
    }
}

#[test]
fn the_schema_and_the_parser_agree() {
    let validate = validator();
    for (before, in_rule, is_valid) in [
        ("mode = 'Shadow'", "algorithm = 'TOKEN-BUCKET'", true),
        ("mode = '${MODE:-off}'", "refund_on = [302, '5xx']", true),
        ("response.headers = ['${STYLE:-ietf}']", "key = 'ip'", true),
        ("profile.a.rule = [{ name = 'standard', limit = { a = '2/s' } }]", "", true),
        (
            "auth.proxy.header = 'a'\nclients.trusted_proxies = 'unix'\n[profile.a.auth.proxy]",
            "",
            true,
        ),
        ("mod = 'off'", "", false),
        ("mode = 'shadwo'", "", false),
        ("proxy.upstraem = 'http://a'", "", false),
        ("proxy.workers = 0", "", false),
        ("auth.jwt.secert = 'a'", "", false),
        ("ban.nftables.table = 'tollgate'", "", false),
        ("profile.a.store.ulr = 'memory'", "", false),
        ("profile.a.rule = [{ name = 'standard', limt = '2/s' }]", "", false),
        ("profile.a.rule = [{ limit = '2/s' }]", "", false),
        ("", "macth = '/a'", false),
        ("", "cost = '2'", false),
    ] {
        let policy = format!("{before}{RULE}{in_rule}");
        assert_eq!(
            (is_accepted(&policy), validate(&policy).is_ok()),
            (is_valid, is_valid),
            "{policy}"
        );
    }
}

#[test]
fn every_key_is_described() {
    fn undescribed(schema: &Value) -> Vec<&String> {
        let keys = schema["properties"].as_object().into_iter().flatten();
        let own = keys.filter(|(_, key)| !key["description"].is_string()).map(|(name, _)| name);
        let members = schema.as_object().into_iter().flat_map(|members| members.values());
        let nested = members.chain(schema.as_array().into_iter().flatten());
        own.chain(nested.flat_map(undescribed)).collect()
    }
    let schema = schema();
    assert!(schema["properties"]["rule"]["items"]["properties"]["limit"].is_object());
    assert_eq!(undescribed(&schema), [""; 0], "these need a doc comment");
}

#[test]
fn bash_completes_a_flag_and_other_shells_have_a_script() {
    let ask = "COMP_WORDS=(tollgate serve --wor); COMP_CWORD=2
        _tollgate tollgate --wor serve; echo \"${COMPREPLY[@]}\"";
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, printed(&["completions", "bash"]) + ask).unwrap();
    assert_eq!(run(Command::new("bash").arg(script.path())).stdout, "--workers\n");
    for shell in ["zsh", "fish"] {
        assert!(printed(&["completions", shell]).contains("trusted-proxies"));
    }
}

#[test]
fn each_command_has_a_man_page_without_the_values_of_variables() {
    let folder = TempDir::new().unwrap();
    let mut command = tollgate(folder.path());
    run(command.args(["man", "man1"]).env("TOLLGATE_STATE_DIR", "private")).assert_says(0, &[]);
    let page = |name| fs::read_to_string(folder.path().join("man1").join(name)).unwrap();
    assert!(page("tollgate.1").contains(r"tollgate\-serve(1)"));
    let nested = page("tollgate-ban-add.1");
    assert!(nested.contains("TOLLGATE_STATE_DIR") && !nested.contains("private"), "{nested}");
}
