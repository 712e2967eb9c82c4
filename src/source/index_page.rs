//! The links of a web server's page for a directory.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?i-u:<a\s)[^>]*?(?i-u:href)[ \t\n]*=[ \t\n]*(?:"([^"]*)"|'([^']*)'|([^ \t\n>]+))"#,
    )
    .expect("the pattern is valid")
});

/// The names of the files, and of the folders with a final `/`, that `html` links to directly
/// below `page`. Links to a parent, to a sort order or to elsewhere are passed over.
pub fn children(page: &Url, html: &str) -> BTreeSet<String> {
    let decoded = |url: &Url| percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
    let directory = decoded(page);
    let child = |link: &str| {
        let url = page.join(&link.replace("&#39;", "'").replace("&amp;", "&")).ok()?;
        let name = decoded(&url).strip_prefix(&directory)?.to_owned();
        let bare = name.strip_suffix('/').unwrap_or(&name);
        let is_child = !matches!(bare, "" | "." | "..") && !bare.contains('/');
        (is_child && url.origin() == page.origin()).then_some(name)
    };
    LINK.captures_iter(html).filter_map(|link| child(link.extract::<1>().1[0])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_directly_below_the_page_are_children() {
        let page = Url::parse("http://host/a%20b/").unwrap();
        let html = r#"<a href="../">up</a> <A HREF="?C=N;O=D">sort</A> <a href=x.jsonl>x</a>
            <a class="d" href='sub/'>sub</a> <a href="/a%20b/50%25%20&amp;%20%C3%A9.jsonl">y</a>
            <a href="http://other/a%20b/z.jsonl">z</a> <a href="sub/deep.jsonl">deep</a>"#;
        assert_eq!(Vec::from_iter(children(&page, html)), ["50% & é.jsonl", "sub/", "x.jsonl"]);
    }
}
