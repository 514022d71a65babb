package slots

// Folder returns the cache folder, or "" if the disk tier is off. modelHash gives the hash that the model's state is stored
// under there, or "" until it is known. It may be called after Close.
func (s *Scheduler) Folder() (dir string, modelHash func() string) {
	if s.options.DiskBytes == 0 {
		return "", nil
	}
	return s.options.Dir, s.options.Model.files.AcceptedHash
}
