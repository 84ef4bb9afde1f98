name: napari-shapefit
display_name: Shapefit
