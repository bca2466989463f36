#!/usr/bin/env bash
# packages.sh URL: makes ./registry, which serves one package named `dep` to Cargo, pip and npm from
# URL, and beside it a project for each. The home folder is set up to use that registry.
set -euo pipefail
url=$1
mkdir -p registry/{cargo/3/d,pip/dep} build/{dep-1.0.0/src,dep-1.0.0.dist-info,package} cargo/src python npm ~/.cargo ~/.config/pip

cd build
printf '[package]\nname = "dep"\nversion = "1.0.0"\nedition = "2021"\n' >dep-1.0.0/Cargo.toml
echo 'pub const N: u8 = 42;' >dep-1.0.0/src/lib.rs
tar czf ../registry/dep.crate dep-1.0.0
sum=$(sha256sum <../registry/dep.crate | cut -d' ' -f1)
echo "{\"dl\": \"$url/{crate}.crate\"}" >../registry/cargo/config.json
echo "{\"name\": \"dep\", \"vers\": \"1.0.0\", \"deps\": [], \"features\": {}, \"cksum\": \"$sum\"}" >../registry/cargo/3/d/dep
printf '[registries.local]\nindex = "sparse+%s/cargo/"\n[net]\nretry = 0\n' "$url" >~/.cargo/config.toml

echo 'N = 42' >dep.py
printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1.0.0\n' >dep-1.0.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >dep-1.0.0.dist-info/WHEEL
touch dep-1.0.0.dist-info/RECORD
python3 -m zipfile -c ../registry/pip/dep/dep-1.0.0-py3-none-any.whl dep.py dep-1.0.0.dist-info
printf '[global]\nindex-url = %s/pip\nretries = 1\ndisable-pip-version-check = true\n' "$url" >~/.config/pip/pip.conf

echo '{"name": "dep", "version": "1.0.0"}' >package/package.json
echo 'module.exports = 42' >package/index.js
tar czf ../registry/dep.tgz package
version="{\"name\": \"dep\", \"version\": \"1.0.0\", \"dist\": {\"tarball\": \"$url/dep.tgz\"}}"
echo "{\"name\": \"dep\", \"dist-tags\": {\"latest\": \"1.0.0\"}, \"versions\": {\"1.0.0\": $version}}" >../registry/dep
printf 'registry=%s\nfetch-retries=0\naudit=false\nupdate-notifier=false\n' "$url" >~/.npmrc
cd ..

# Each project's test listens on loopback, as many real ones do.
printf '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n' >cargo/Cargo.toml
cat >cargo/src/lib.rs <<'END'
#[test]
fn listens() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
}
END
touch python/requirements.txt
cat >python/test_app.py <<'END'
import socket, unittest
class Test(unittest.TestCase):
    def test_listens(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
END
echo '{"name": "app", "scripts": {"test": "node test.js"}}' >npm/package.json
echo 'const net = require("net"), s = net.createServer().listen(0, "127.0.0.1", () => net.connect(s.address().port, "127.0.0.1", process.exit))' >npm/test.js

printf '[user]\nname = Test\nemail = test@example.test\n' >~/.gitconfig
for project in cargo python npm; do
  git init -q "$project"
  printf 'target\n.venv\nnode_modules\n__pycache__\n' >"$project/.gitignore"
done
