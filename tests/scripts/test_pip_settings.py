def test_parse_pip_options_applies_section_precedence(import_script):
    listing = """\
:env:.timeout='30'
download.index-url='http://127.0.0.1/download'
global.index-url='http://127.0.0.1/global'
global.timeout='10'
install.index-url='http://127.0.0.1/install?token=a'
"""
    expected = {"index-url": "http://127.0.0.1/install?token=a", "timeout": "30"}
    assert import_script("pip_settings").parse_pip_options(listing) == expected


def test_build_uv_environment_translates_options_and_skips_missing_paths(import_script, tmp_path):
    options = {
        "index-url": "http://127.0.0.1/main",
        "extra-index-url": f"\nhttp://127.0.0.1/extra\n{tmp_path.as_uri()}\n{tmp_path.as_uri()}/missing",
        "find-links": f"{tmp_path} {tmp_path}/missing http://127.0.0.1/wheels",
        "trusted-host": "\n127.0.0.1\nlocalhost",
        "cert": "bundle.pem",
        "default-timeout": "7.5",
    }
    assert import_script("pip_settings").build_uv_environment(options) == {
        "UV_DEFAULT_INDEX": "http://127.0.0.1/main",
        "UV_INDEX": f"http://127.0.0.1/extra {tmp_path.as_uri()}",
        "UV_FIND_LINKS": f"{tmp_path},http://127.0.0.1/wheels",
        "UV_INSECURE_HOST": "127.0.0.1 localhost",
        "SSL_CERT_FILE": "bundle.pem",
        "UV_HTTP_TIMEOUT": "8",
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "UV_SYSTEM_CERTS": "1",
    }
