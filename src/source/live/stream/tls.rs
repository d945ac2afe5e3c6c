//! Whether the FFmpeg in use checks a camera's certificate and name. Where it would not, no TLS connection is made.

use std::path::PathBuf;
use std::ptr::null;

use ffmpeg_next::{ffi, format};
use url::{Host, Url};

use super::Camera;
use crate::base::error::{Result, error};

/// The major versions of libavformat in FFmpeg 8 and 9.
const FFMPEG_8: u32 = 62;
const FFMPEG_9: u32 = 63;

/// The TLS settings of a `stream` source.
#[derive(Clone)]
pub struct Tls {
    pub verifies: bool,
    /// A PEM file that is trusted in place of the system's authorities.
    pub authorities: Option<PathBuf>,
}

/// What decides which checks of TLS a build of FFmpeg makes.
#[derive(Clone, Copy)]
struct FfmpegBuild {
    /// The major version of libavformat.
    version: u32,
    has_gnutls: bool,
    /// Whether RTSP takes the options of TLS, and passes them on.
    rtsp_has_options: bool,
}

impl FfmpegBuild {
    fn in_use() -> Self {
        // SAFETY: demuxers and their classes are static, and a pointer to a class stands in for an object of it.
        let rtsp_has_options = unsafe {
            ffi::av_find_input_format(c"rtsp".as_ptr()).as_ref().is_some_and(|rtsp| {
                let class = (&raw const rtsp.priv_class).cast_mut().cast();
                !ffi::av_opt_find(class, c"tls_verify".as_ptr(), null(), 0, ffi::AV_OPT_SEARCH_FAKE_OBJ)
                    .is_null()
            })
        };
        let has_gnutls = format::configuration().contains("--enable-gnutls");
        Self { version: format::version() >> 16, has_gnutls, rtsp_has_options }
    }

    /// What this build would not check on a TLS connection that `url` leads to.
    fn missing_check(self, url: &str) -> Option<&'static str> {
        let Ok(url) = Url::parse(url) else { return Some("the certificate of such a URL") };
        // Only for HTTP does the parser tell an address from a name.
        let is_name = matches!(url.host_str().map(Host::parse), Some(Ok(Host::Domain(_))));
        let has_login = url.password().is_some();
        match url.scheme() {
            "rtsp" | "rtsps" if !self.rtsp_has_options => Some("certificates for RTSP"),
            // To log in, FFmpeg connects a second time, with the default options.
            "rtmps" if has_login && self.version < FFMPEG_9 => {
                Some("the certificate when it logs in over RTMP")
            }
            _ if self.has_gnutls => None,
            _ if self.version < FFMPEG_8 => Some("the name in a certificate"),
            _ if !is_name => Some("an IP address against a certificate"),
            _ => None,
        }
    }
}

fn is_tls(url: &str) -> bool {
    ["https:", "rtsps:", "rtmps:"].iter().any(|scheme| url.starts_with(scheme))
}

impl Tls {
    /// Whether connecting to this URL takes a certificate that passes.
    pub(super) fn applies_to(&self, url: &str) -> bool {
        self.verifies && is_tls(url)
    }

    /// Whether this URL may use TLS, itself or through a redirect or a playlist.
    pub(super) fn allows(&self, url: &str) -> bool {
        !self.verifies || FfmpegBuild::in_use().missing_check(url).is_none()
    }

    /// The settings as FFmpeg's options.
    pub(super) fn options(&self) -> impl Iterator<Item = (&'static str, String)> {
        let authorities =
            self.authorities.as_ref().map(|file| ("ca_file", file.to_string_lossy().into_owned()));
        [("tls_verify", u8::from(self.verifies).to_string())].into_iter().chain(authorities)
    }

    /// Checks the file of authorities, and that FFmpeg can verify each camera that uses TLS.
    pub(super) fn check(&self, cameras: &[Camera]) -> Result<()> {
        if let Some(file) = &self.authorities {
            let pem = std::fs::read(file).map_err(|cause| {
                error!(Spec, "cannot read `source.tls_ca`, {}: {cause}", file.display())
                    .with_help("name a file of certificates in PEM")
            })?;
            if memchr::memmem::find(&pem, b"CERTIFICATE-----").is_none() {
                return Err(error!(Spec, "`source.tls_ca`, {}, holds no certificate in PEM", file.display())
                    .with_help("convert it with `openssl x509 -inform der -in FILE`"));
            }
        }
        let build = FfmpegBuild::in_use();
        for Camera { name, url, .. } in cameras.iter().filter(|camera| self.applies_to(&camera.url)) {
            if let Some(missing_check) = build.missing_check(url) {
                return Err(error!(Spec, "the camera {name} is not called: this FFmpeg does not check {missing_check}")
                    .with_help("use a newer FFmpeg built with GnuTLS, or on a network that you trust set `source.tls_verify = false`"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::FfmpegBuild;

    #[test]
    fn a_build_is_trusted_only_with_what_it_checks() {
        let urls = [
            "https://cam/",
            "https://10.0.0.1/",
            "rtmps://[::1]/",
            "rtmps://a:b@cam/",
            "rtsps://cam/",
            "rtsps://10.0.0.1/",
        ];
        let checked = |version, has_gnutls, rtsp_has_options| {
            urls.map(|url| FfmpegBuild { version, has_gnutls, rtsp_has_options }.missing_check(url).is_none())
        };
        assert_eq!(checked(59, true, false), [true, true, true, false, false, false]);
        assert_eq!(checked(61, false, false), [false; 6]);
        assert_eq!(checked(62, false, true), [true, false, false, false, true, false]);
        assert_eq!(checked(63, true, true), [true; 6]);
    }
}
