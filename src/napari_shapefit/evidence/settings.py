"""Every number that steers how evidence is gathered. docs/image-term.md explains the steps.

These may change without training anew, unlike those in `cues`. Keys 2 and 3 are the image's number
of axes. A radius is that of the ball which is as large as the object.
"""

# The network's answer.
LOGIT_BIAS = {2: 0.3, 3: 0.3}  # added to its log-odds; the network for corrections needs none
SEED_CHANCE = 0.8  # the least chance of a block that holds one of the object's seeds

# The most blocks in a window.
ROUGH_BLOCKS = {2: 2000, 3: 12_000}  # of the search
FINE_BLOCKS = {2: 9000, 3: 40_000}  # that fits the object
CORRECTION_BLOCKS = {2: 7000, 3: 30_000}
MASK_BLOCKS = {2: 12_000, 3: 100_000}  # of a template's evidence from a mask

# The windows of the search.
FIRST_REACH = {2: 20, 3: 12}  # from the seeds to the border, in voxels
GROWTH = 1.7  # from one reach to the next
MOST_VOXELS = 2**27  # in any window but the first
BOX_MARGIN = 0.18  # of the window round a user's box, as a share of its sides
FILLED = 0.7  # the least share of each side of that box which its object should span
# Between these mean shares, the seeds' outline may be a part of that object. Below, the box is a
# mere limit.
PART_OF_BOX = (0.42, 0.65)
BOX_GAIN = 1.0  # in merit, for the outline of the box alone against that of a click in it

# Choosing among their outlines, on the scale of a prediction's score.
SURE, FAIR, LOWEST = 1.9, 0.0, -3.0
SLOPE = 2.5  # from there to the log of the odds that the search has found its object
WIDER_COST = {2: 0.8, 3: 0.15}  # on that scale, for each window against the one before
LEAP_COST = 4.0  # and in 2D, for each factor e by which the outline has outgrown the windows
STABLE_GAIN = 1.2  # in 2D, for an outline that is the same as on the window before
STABLE = (0.5, 0.9)  # the Dice between the two from which it gains, and at which it gains all
# What an outline loses if it is cut off, unlikely at a seed, small for its box, or coarse.
SPILL_COST, SEED_COST, SMALL_COST, COARSE_COST = 6.0, {2: 4.0, 3: 8.0}, 1.5, 0.7
BORDER_COST = 5.0  # and if the image cuts it off, as it does a whole head or limb
THIN = 8  # voxels along an axis, up to which any object may reach from border to border
RESOLVED = {2: 8, 3: 5}  # the radius in blocks below which an object counts as coarse
PATIENCE = {2: 2, 3: 3}  # wider windows that may fail to beat a fair outline
EDGE = 1.5  # the contrast of a poor outline below which the texture is searched too
PAINTED_BLOCKS = 12  # with more blocks of seeds than this in 3D, only their median must be likely
DOUBTED = {2: 1.9, 3: -0.7}  # below this, other readings of clicks or a box are tried
MANY_CLICKS = 10  # from so many on, clicks may always mean several objects
TOO_COARSE = 3  # the radius in blocks below which a window cannot tell objects apart

# Averaging them.
ALIKE = {2: 1.8, 3: 2.2}  # the ratio of radii up to which two outlines show the same object
TEMPERATURE = {2: 6, 3: 9}  # evens out their shares
# In log-odds: where they disagree, overlap is best a little below even odds.
BLEND_BIAS = {2: 0.3, 3: 0.5}

# The confidence falls with this power of the share of windows that show the same object.
SUPPORT_POWER, SUPPORT_TEMPERATURE = 0.2, 4
SAME = 1.3  # the ratio of radii up to which they do

# The last look, on a window that fits the object.
MARGIN = {2: 0.35, 3: 0.5}  # of that window, in radii
POLISHES = 4  # at most, for an object that keeps reaching the border of its window
SPILL = 0.02  # how much of it may lie there
SETTLED = 1.1  # and by what factor its radius may still have grown

# Alternatives.
OTHER_SIZE = 1.25  # the least ratio between the areas or volumes of two of them
BEYOND = 0.4  # in radii: where clicks round an outline ask for the thing that holds it
SHIFTS = (2.0, -2.0, 4.0, -4.0)  # of the log-odds, which give more if the windows give too few

# Corrections. A seed's depth is its distance from the surface of the last answer.
MOST_CLICKS = 100  # more missed seeds than this are taken together, like strokes
STROKE_CLICKS = 3  # spread over a stroke, and taken one by one before the rest of it
CORRECTION_REACH = 7  # of the window, in depths
LEAST_REACH = {2: 36, 3: 16}  # and in voxels
CUT_OFF = 0.15  # how much of a change may lie on the window's border before it is doubled
NEAR_DEPTHS, NEAR_BLOCKS = 2.0, 3  # so near a seed, in their sum, every change is taken
SURE_CHANGE = 0.6  # further away, a change must be so likely, and joined to the seed
GROSS = 0.6  # the Dice with the last answer below which all changes are taken
# The depth, in radii, from which a seed that adds, or one that removes, starts a new search too.
DEEP = {True: 0.5, False: 0.4}
SAME_OBJECT = 0.85  # the Dice with the last answer above which its outline is not taken
# What its outline gains in confidence against the corrected one, as the network trusts its last
# answer too much; and gains for making the seed more central in the error.
NEW_GAIN, CENTRAL_GAIN = 0.1, 0.8
LEAP, NEW_LEAP_COST = 6, 0.1  # for each factor e by which it is more than so many times as large

# Outlining with examples.
EXAMPLE_SIZES = (0.7, 1.0, 1.35)  # of the objects that are looked for, against the examples
EXAMPLE_REACH = 1.9  # of the first window, against that of such an object
BLOCKS_PER_THICKNESS = 4  # in that window
EXAMPLE_BLOCKS = {2: (1500, 4000), 3: (6000, 14_000)}  # at least and at most
EXAMPLE_FINE_BLOCKS = {2: 2500, 3: 12_000}  # of the window that fits the outline
EXAMPLE_SPILL = 0.05  # how much of it may lie on the window's border
HOPELESS = -1.0  # the score below which an outline is dropped
PART = 0.8  # an outline whose radius is below this share of theirs may be a part of an object
CLICKED_EXAMPLES = 3  # show how the network's outlines differ from the user's
NESTED = 0.7  # if these have less than this share of their radius, objects hold smaller ones
WIDEST_MARGIN = 0.5  # in thicknesses; else outlines are widened by what those all fall short
GUIDES = 8  # the most examples that guide a click: the nearest
# In the log-odds of being like them: the least for which they guide a click, and that of a click's
# own outline from which no other is sought.
LEAST_LIKENESS, LIKE_ENOUGH = 0.0, 2.5
# The outline moves by this share of the log-odds that would have given the clicked examples their
# size, and at most by so much.
EXAMPLE_TRUST, MOST_SHIFT = 0.5, 1.5

# Following an object to the next frame or slice.
ROOM = 1.0  # how far its surface may move, in radii
# It is still there if its outline has at least this contrast, score and Dice with its guess.
LEAST_CONTRAST, LEAST_SCORE, LEAST_OVERLAP = 1.5, 0.0, 0.25

# The shape model.
SHAPE_WEIGHT = 0.2  # it decides the voxels whose evidence is nearer to 0 than this
SEED_EVIDENCE = 3  # at a seed, in evidence that is made from a mask
