"""Places that hold files: this machine, S3, SFTP and FTP."""
