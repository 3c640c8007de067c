name: surenet
display_name: surenet
categories: ["Image Processing", "IO"]
contributions:
  commands:
    - id: surenet.panel
      title: Denoise an image layer
      python_name: surenet.viewer.panel:Panel
    - id: surenet.reader
      title: Open an image with its axes and scale
      python_name: surenet.viewer.reader:get_reader
    - id: surenet.writer
      title: Save an image with its metadata
      python_name: surenet.viewer.writer:write_layers
  writers:
    - command: surenet.writer
      display_name: with metadata
      layer_types: ["image+"]
      filename_extensions: [
        ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".npy", ".fits", ".mrc", ".zarr", ".dng", ".nii",
        ".gz", ".dcm", ".mp4", ".mov", ".mkv", ".avi"
      ]
  widgets:
    - command: surenet.panel
      display_name: Denoise
  readers:
    - command: surenet.reader
      accepts_directories: true
      # The suffixes of surenet.io.formats.FORMATS; a test compares the two.
      filename_patterns: [
        "*.png", "*.jpg", "*.jpeg", "*.jpe", "*.jfif", "*.ims",
        "*.tif", "*.tiff", "*.btf", "*.tf8", "*.ome.tif",
        "*.ome.tiff", "*.ome.btf", "*.npy", "*.fits", "*.fits.fz", "*.fits.gz", "*.fit",
        "*.fit.fz", "*.fit.gz", "*.fts", "*.fts.fz", "*.fts.gz", "*.mrc", "*.mrcs", "*.map",
        "*.rec", "*.st", "*.ali", "*.zarr", "*.ome.zarr", "*.dng", "*.cr2", "*.cr3", "*.crw",
        "*.nef", "*.nrw", "*.arw", "*.sr2", "*.srf", "*.raf", "*.orf", "*.rw2", "*.rwl", "*.pef",
        "*.srw", "*.3fr", "*.fff", "*.iiq", "*.erf", "*.kdc", "*.dcr", "*.mef", "*.mos", "*.mrw",
        "*.companion.ome", "*.czi", "*.nd2", "*.lif", "*.lsm", "*.h5", "*.hdf5", "*.hdf",
        "*.heic", "*.heif", "*.hif", "*.avif", "*.webp", "*.jxl",
        "*.nii", "*.nii.gz", "*.dcm", "*.dicom", "*.ima", "*.mp4", "*.m4v", "*.mov", "*.mkv", "*.avi"
      ]
