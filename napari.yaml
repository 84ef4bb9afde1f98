name: napari-shapefit
display_name: Shapefit
contributions:
  commands:
    - id: napari-shapefit.segment
      title: Segment
      python_name: napari_shapefit.viewer.widgets.segment:SegmentWidget
    - id: napari-shapefit.learn
      title: Learn shape
      python_name: napari_shapefit.viewer.widgets.learn:LearnShape
    - id: napari-shapefit.drop
      title: Open a template or saved work
      python_name: napari_shapefit.viewer.hooks.drops:reader
    - id: napari-shapefit.read
      title: Open an image with its geometry
      python_name: napari_shapefit.viewer.hooks.readers:get_reader
    - id: napari-shapefit.write_labels
      title: Save labels with their image's geometry
      python_name: napari_shapefit.viewer.hooks.writers:write_labels
    - id: napari-shapefit.cell
      title: Load the cell sample
      python_name: napari_shapefit.viewer.hooks.samples:cell
    - id: napari-shapefit.nuclei_3d
      title: Generate 3D nuclei
      python_name: napari_shapefit.viewer.hooks.samples:nuclei_3d
    - id: napari-shapefit.crowded_nuclei
      title: Generate a field of nuclei
      python_name: napari_shapefit.viewer.hooks.samples:crowded_nuclei
    - id: napari-shapefit.tumour
      title: Generate a head with a tumour
      python_name: napari_shapefit.viewer.hooks.samples:tumour
    - id: napari-shapefit.moving_cells
      title: Generate moving cells
      python_name: napari_shapefit.viewer.hooks.samples:moving_cells
    - id: napari-shapefit.population
      title: Generate a population of shapes
      python_name: napari_shapefit.viewer.hooks.samples:population
  widgets:
    - {command: napari-shapefit.segment, display_name: Segment}
    - {command: napari-shapefit.learn, display_name: Learn shape}
  menus:
    napari/layers/segment:
      - command: napari-shapefit.segment
  readers:
    - command: napari-shapefit.drop
      filename_patterns: ["*.shapefit", "*.shapefit-work"]
    - command: napari-shapefit.read
      accepts_directories: true
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.hdr", "*.hdr.gz", "*.img", "*.img.gz", "*.mgz", "*.mgh",
         "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.tf2",
         "*.companion.ome", "*.lsm", "*.svs", "*.czi", "*.lif", "*.nd2", "*.zarr",
         "*.fcsv", "*.json", "*.shapefit-case", "*#[0-9]", "*.dcm", "*.dic", "*.dicom", "*.ima",
         # DICOM files also end in a number or have no suffix. With "*", napari would ask which
         # reader to use for every picture.
         "*.[0-9]", "*[0-9][0-9]", "[!.]", "[!.][!.]", "[!.][!.][!.]", "[!.][!.][!.][!.]",
         "[!.][!.][!.][!.][!.]", "[!.][!.][!.][!.][!.][!.]", "[!.][!.][!.][!.][!.][!.][!.]",
         "[!.][!.][!.][!.][!.][!.][!.][!.]", "*[!.][!.][!.][!.][!.][!.][!.][!.][!.]"]
  writers:
    - command: napari-shapefit.write_labels
      display_name: NIfTI
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii]
    - command: napari-shapefit.write_labels
      display_name: NRRD, MetaImage
      layer_types: [labels]
      filename_extensions: [.seg.nrrd, .nrrd, .mha]
    - command: napari-shapefit.write_labels
      display_name: calibrated TIFF
      layer_types: [labels]
      filename_extensions: [.tif, .tiff, .ome.tif, .ome.tiff]
    - command: napari-shapefit.write_labels
      display_name: OME-Zarr
      layer_types: [labels]
      filename_extensions: [.ome.zarr, .zarr]
    - command: napari-shapefit.write_labels
      display_name: ImageJ ROIs, QuPath GeoJSON, DICOM SEG
      layer_types: [labels]
      filename_extensions: [.zip, .geojson, .dcm]
  sample_data:
    - {key: cell, display_name: Cell (2D), command: napari-shapefit.cell}
    - {key: crowded_nuclei, display_name: Crowded nuclei (2D), command: napari-shapefit.crowded_nuclei}
    - {key: nuclei_3d, display_name: Nuclei (3D), command: napari-shapefit.nuclei_3d}
    - {key: tumour, display_name: Tumour (3D), command: napari-shapefit.tumour}
    - {key: moving_cells, display_name: Moving cells (2D and time), command: napari-shapefit.moving_cells}
    - {key: population, display_name: Population of shapes (2D), command: napari-shapefit.population}
