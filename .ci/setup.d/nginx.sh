#!/usr/bin/env bash
# nginx, serving the folder of real data with index pages. Its address ends in a slash.
set -euo pipefail

home=$CI_RUN/nginx
mkdir -p "$home"
ln -sfn "$(realpath "$RECORDFS_TEST_DATA")" "$home/data"
# nginx refuses port 0, so ask the kernel for one. Every Debian has this much Perl.
port=$(perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1")->sockport')

cat >"$home/nginx.conf" <<CONF
daemon off;
master_process off; # or root's workers would become a user who cannot read the data
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server {
        listen 127.0.0.1:$port;
        root data;
        autoindex on;
    }
}
CONF
nginx -p "$home" -c nginx.conf -e stderr >"$home/log" 2>&1 &

url=http://127.0.0.1:$port/
if ! curl -fsS --noproxy '*' --retry 30 --retry-delay 1 --retry-connrefused -o /dev/null "$url"; then
    cat "$home/log" >&2
    exit 1
fi
echo "export RECORDFS_TEST_NGINX=$url" >>"$CI_RUN/env"
