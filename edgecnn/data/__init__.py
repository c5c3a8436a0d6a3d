"""IDX files, folders, CSV and npz, read into one data set type. No torch."""
